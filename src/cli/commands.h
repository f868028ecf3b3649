/* The commands that have no header of their own. The table in main.c describes them. */
#pragma once

#include "cli/command.h"

MUST_USE enum status run_serve(struct invocation *call, struct error *err);
MUST_USE enum status run_reference(struct invocation *call, struct error *err);

MUST_USE enum status run_status(struct invocation *call, struct error *err);
MUST_USE enum status run_topic_create(struct invocation *call, struct error *err);
MUST_USE enum status run_topic_list(struct invocation *call, struct error *err);
MUST_USE enum status run_topic_describe(struct invocation *call, struct error *err);
MUST_USE enum status run_topic_alter(struct invocation *call, struct error *err);
MUST_USE enum status run_topic_delete(struct invocation *call, struct error *err);
MUST_USE enum status run_topic_import(struct invocation *call, struct error *err);

MUST_USE enum status run_table_list(struct invocation *call, struct error *err);
MUST_USE enum status run_table_describe(struct invocation *call, struct error *err);
MUST_USE enum status run_table_history(struct invocation *call, struct error *err);
MUST_USE enum status run_table_clone(struct invocation *call, struct error *err);
MUST_USE enum status run_table_retype(struct invocation *call, struct error *err);
MUST_USE enum status run_table_undrop(struct invocation *call, struct error *err);
MUST_USE enum status run_table_publish(struct invocation *call, struct error *err);

MUST_USE enum status run_produce(struct invocation *call, struct error *err);
MUST_USE enum status run_consume(struct invocation *call, struct error *err);
MUST_USE enum status run_sql(struct invocation *call, struct error *err);
