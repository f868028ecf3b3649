/* quota.records.per.second, for produce requests. Both calls belong to the loop. */
#pragma once

#include "access/kafka/request.h"

/* Call it once the request has looked up its topics. */
void quota_admit(struct request *request);
/* Call it once the response is filled in. It sets the throttle time. */
void quota_charge(struct request *request);
