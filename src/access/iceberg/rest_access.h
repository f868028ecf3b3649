/* The catalog's part in access control: tokens, vended credentials, and the rights of a commit. */
#pragma once

#include "access/iceberg/handlers.h"

rest_handler rest_get_token, rest_get_credentials;

/* What a client needs to use the table's files. With authentication on, that has credentials which
 * reach no others. Only the table's id, name and prefix are read. */
json_t *rest_table_config(struct http_request *request, const struct table *table);
/* The same for a table whose creation is staged, whose folder is claimed for it. */
MUST_USE enum status rest_staged_config(struct http_request *request, const struct table_name *name,
                                        const json_t *metadata, json_t **out, struct error *err);

/* Whether it may know of the namespace, which takes a right on it or on something in it. */
bool rest_sees_namespace(struct http_request *request, const char *space);
MUST_USE enum status rest_require_namespace(struct http_request *request, const char *space,
                                            struct error *err);
/* Whoever may create a table in it may create it, but without properties. */
MUST_USE enum status rest_require_new_namespace(struct http_request *request, const char *space,
                                                const json_t *properties, struct error *err);
/* Checks the rights that the transaction's kinds of change take, and gives it a guard. */
MUST_USE enum status rest_guard_commit(struct http_request *request,
                                       struct transaction *transaction, struct error *err);
