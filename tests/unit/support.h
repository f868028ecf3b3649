/* What every C test includes. */
#pragma once

#include <cmocka.h>

/* A temporary folder. */
struct scratch {
    char folder[256];
};

void scratch_create(struct scratch *scratch);
void scratch_remove(struct scratch *scratch);
