/* The admin API's routes for users and ACLs. */
#pragma once

#include "access/auth/auth.h"
#include "access/http/http.h"

struct http_routes access_routes(struct auth *auth);
