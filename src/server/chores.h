/* Work on the lake that repeats in the background, each on a thread of its own. */
#pragma once

#include "server/lake.h"

struct chores;

struct chores *chores_start(struct lake *lake);
void chores_stop(struct chores *chores); /* Accepts NULL. */
/* Appends a sentence to a JSON array for each that is failing, and for what ails the pools. */
void chores_list_problems(struct chores *chores, json_t *problems);
