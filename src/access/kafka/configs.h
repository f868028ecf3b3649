/* What the calls about topics need of those about settings. */
#pragma once

#include "access/kafka/request.h"

/* Checks the values that a client sent, and adds them to `settings`. */
MUST_USE enum status configs_collect(const struct kafka_config_value_array *sent,
                                     const struct setting_table *table, json_t *settings,
                                     struct error *err);
/* Every topic setting, in the request's arena. */
struct kafka_described_config_array configs_of_topic(struct request *request, const json_t *given);
