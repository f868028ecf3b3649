/* The audit log: a file of JSON lines. Any thread may add to it, and a thread of its own writes. */
#pragma once

#include "base/json.h"

struct audit;

MUST_USE enum status audit_open(const char *path, struct audit **out, struct error *err);
void audit_close(struct audit *audit); /* Accepts NULL. */
/* Takes the reference to `event`, and gives it its time. It never waits for the disk. Anyone can
 * cause a refusal, so those past a rate are only counted. */
void audit_add(struct audit *audit, json_t *event, bool is_refusal);
/* Waits until what was added is on the disk. */
void audit_flush(struct audit *audit);
