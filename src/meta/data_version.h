/* Keeps earlier builds away from data that they would misread. Every build reads the cluster's id
 * as it starts, and refuses a value whose version byte is past its own. So that one value's byte
 * is the version of all the data. Call this as the server starts. */
#pragma once

#include "meta/meta.h"

/* Gives the cluster's id, which is made if there is none, and stores it with this build's version.
 * ERR_UNSUPPORTED if the data is of a later one. */
MUST_USE enum status meta_adopt(struct meta *meta, struct uuid *cluster_id, struct error *err);
