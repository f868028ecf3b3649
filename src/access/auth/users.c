#include "access/auth/users.h"

#include <ctype.h>

enum status user_init(struct user *user, struct view name, struct error *err)
{
    bool is_plain = name.size > 0 && name.size <= USER_NAME_MAX_BYTES && isalnum(name.data[0]);
    for (size_t i = 0; is_plain && i < name.size; i++)
        is_plain = isalnum(name.data[i]) || (name.data[i] && strchr("_-.@", name.data[i]));
    if (!is_plain)
        return error_set(err, ERR_INVALID,
                         "a user's name is a letter or digit, and then up to %d letters, digits, "
                         "'_', '-', '.' and '@'",
                         USER_NAME_MAX_BYTES - 1);
    *user = (struct user){0};
    memcpy(user->name, name.data, name.size);
    return OK;
}

void user_renew_stamp(struct user *user)
{
    user->stamp = (int64_t)(random_u64() >> 1 | 1);
}

enum status user_set_secret(struct user *user, struct view secret, struct error *err)
{
    if (secret.size < SECRET_MIN_BYTES || secret.size > SECRET_MAX_BYTES ||
        memchr(secret.data, 0, secret.size) != NULL)
        return error_set(err, ERR_INVALID, "a secret has %d to %d bytes, and no NUL",
                         SECRET_MIN_BYTES, SECRET_MAX_BYTES);
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++)
        user->verifiers[hash] = verifier_of_secret(hash, secret);
    user_renew_stamp(user);
    return OK;
}

static size_t count_events(const struct auth_change *change, const char *kind, bool of_admins)
{
    size_t count = 0;
    size_t i;
    const json_t *event;
    json_array_foreach(change->events, i, event)
        count += json_text_is(event, "event", kind) &&
                 (!of_admins || json_is_true(json_object_get(event, "admin")));
    return count;
}

static size_t count_admins(const struct directory *directory)
{
    size_t count = 0;
    vec_each(user, &directory->users)
        count += user->is_admin;
    return count;
}

static enum status spare_last_admin(const struct auth_change *change, const struct user *user,
                                    struct error *err)
{
    if (!user->is_admin ||
        count_admins(change->directory) > count_events(change, "user-deleted", true) + 1)
        return OK;
    return error_set(err, ERR_INVALID, "%s is the last administrator", user->name);
}

static void note_user(struct auth_change *change, const char *kind, const struct user *user)
{
    json_array_append_new(change->events, json_pack("{ss ss sb}", "event", kind, "name", user->name,
                                                    "admin", user->is_admin));
}

enum status change_put_user(struct auth_change *change, const struct user *user, struct error *err)
{
    const struct user *old = directory_user(change->directory, view_text(user->name));
    if (old == NULL &&
        change->directory->users.count + count_events(change, "user-created", false) >= USERS_MAX)
        return error_set(err, ERR_TOO_LARGE, "there are already %d users", USERS_MAX);
    if (old != NULL && !user->is_admin)
        TRY(spare_last_admin(change, old, err));
    user_stage(&change->batch, user);
    note_user(change,
              old == NULL                 ? "user-created"
              : old->stamp != user->stamp ? "secret-changed"
                                          : "user-changed",
              user);
    return OK;
}

enum status change_delete_user(struct auth_change *change, const struct user *user,
                               struct error *err)
{
    TRY(spare_last_admin(change, user, err));
    batch_delete(&change->batch, user_key(user->name));
    note_user(change, "user-deleted", user);
    return OK;
}

static void note_acl(struct auth_change *change, const char *kind, const struct acl *acl)
{
    json_array_append_new(change->events,
                          json_pack("{ss so}", "event", kind, "acl", acl_to_json(acl)));
}

/* Without a call to metadata, as a change may have very many. */
static bool has_acl(const struct auth_change *change, const struct acl *acl)
{
    struct key key = acl_key(acl);
    const struct meta_change *staged = map_get(&change->batch.writes, key_view(&key));
    return staged ? staged->value.data != NULL : acl_index_has(&change->directory->index, acl);
}

enum status change_add_acl(struct auth_change *change, const struct acl *acl, struct error *err)
{
    TRY(acl_check(acl, err));
    if (has_acl(change, acl))
        return OK;
    if (change->directory->acls.count + change->batch.writes.count >= ACLS_MAX)
        return error_set(err, ERR_TOO_LARGE, "there are already %d ACLs", ACLS_MAX);
    json_auto_t *json = acl_to_json(acl);
    batch_put_json(&change->batch, acl_key(acl), json);
    note_acl(change, "acl-added", acl);
    return OK;
}

bool change_delete_acl(struct auth_change *change, const struct acl *acl)
{
    if (!has_acl(change, acl))
        return false;
    batch_delete(&change->batch, acl_key(acl));
    note_acl(change, "acl-deleted", acl);
    return true;
}

struct first_admin {
    struct view secret;
    bool is_given;
    bool was_stored;
};

static enum status stage_admin(void *context, struct auth_change *change, struct error *err)
{
    struct first_admin *first = context;
    const struct user *old = directory_user(change->directory, view_text(FIRST_ADMIN));
    bool has_it = old != NULL && old->is_admin && old->verifiers[SCRAM_SHA_256].iterations > 0 &&
                  verifier_accepts(SCRAM_SHA_256, &old->verifiers[SCRAM_SHA_256], first->secret);
    first->was_stored = first->is_given ? !has_it : count_admins(change->directory) == 0;
    if (!first->was_stored)
        return OK;
    struct user user = {FIRST_ADMIN, true};
    TRY(user_set_secret(&user, first->secret, err));
    return change_put_user(change, &user, err);
}

enum status users_ensure_admin(struct auth *auth, struct view secret, struct digest_text *made_up,
                               struct error *err)
{
    struct digest_text random = secret_generate();
    struct first_admin first = {secret.data ? secret : view_text(random.text), secret.data != NULL};
    TRY(auth_change(auth, NULL, stage_admin, &first, err));
    *made_up = first.was_stored && !first.is_given ? random : (struct digest_text){0};
    return OK;
}
