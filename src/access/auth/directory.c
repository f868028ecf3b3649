#include "access/auth/directory.h"

#include "base/thread.h"

#include <stdio.h>

static struct key key_of_part(char part, struct view rest)
{
    struct key key = key_of_bytes(KEY_DIRECTORY, MAP_KEY(part));
    key_add(&key, rest);
    return key;
}

static struct key revision_key(void)
{
    return key_of_part('r', (struct view){0});
}

struct key user_key(const char *name)
{
    return key_of_part('u', view_text(name));
}

struct key acl_key(const struct acl *acl)
{
    OWNED(buf_free) struct buf fields = {0};
    buf_put_sized(&fields, acl->user);
    buf_put_sized(&fields, acl->host);
    buf_put_sized(&fields, acl->name);
    buf_printf(&fields, "%d %d %d %d", acl->resource, acl->right, acl->is_prefix, acl->denies);
    struct digest hash = hash_of(DIGEST_SHA256, buf_view(&fields));
    return key_of_part('a', digest_view(&hash));
}

void directory_stage_revision(struct meta_batch *batch, const struct directory *directory)
{
    /* Random, so that a restored copy and the original never take each other's for their own. */
    json_auto_t *json = json_pack("{sI ss}", "revision", (json_int_t)(random_u64() >> 1 | 1), "key",
                                  digest_base64(directory->key).text);
    batch_put_json(batch, revision_key(), json);
}

enum status directory_read_revision(struct meta_batch *batch, int64_t *out, struct error *err)
{
    json_auto_t *json = NULL;
    enum status status = batch_get_json(batch, revision_key(), &json, err);
    *out = json_get_integer(json, "revision");
    return status == ERR_NOT_FOUND ? OK : status;
}

void user_stage(struct meta_batch *batch, const struct user *user)
{
    json_auto_t *json =
        json_pack("{sb sI}", "admin", user->is_admin, "stamp", (json_int_t)user->stamp);
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++) {
        const struct verifier *verifier = &user->verifiers[hash];
        if (verifier->iterations > 0)
            json_object_set_new(json, scram_name(hash),
                                json_pack("{si ss ss ss sb}", "iterations", verifier->iterations,
                                          "salt", digest_base64(verifier->salt).text, "stored-key",
                                          digest_base64(verifier->stored_key).text, "server-key",
                                          digest_base64(verifier->server_key).text, "separate",
                                          verifier->is_separate));
    }
    batch_put_json(batch, user_key(user->name), json);
}

static struct digest get_digest(const json_t *json, const char *key)
{
    return digest_from_base64(view_text(json_get_text(json, key)));
}

static bool load_user(struct directory *directory, struct view name, const json_t *json)
{
    struct user user = {.is_admin = json_is_true(json_object_get(json, "admin")),
                        .stamp = json_get_integer(json, "stamp")};
    snprintf(user.name, sizeof user.name, "%.*s", VIEW_ARGS(name));
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES; hash++) {
        const json_t *kept = json_object_get(json, scram_name(hash));
        user.verifiers[hash] = (struct verifier){
            (int32_t)json_get_integer(kept, "iterations"), get_digest(kept, "salt"),
            get_digest(kept, "stored-key"), get_digest(kept, "server-key"),
            json_is_true(json_object_get(kept, "separate"))};
    }
    vec_push(&directory->users, user);
    return user.stamp != 0;
}

static bool load_acl(struct directory *directory, const json_t *json)
{
    struct acl acl;
    if (acl_from_json(json, &acl, &(struct error){0}) != OK)
        return false;
    acl.user = arena_copy(&directory->arena, acl.user);
    acl.host = arena_copy(&directory->arena, acl.host);
    acl.name = arena_copy(&directory->arena, acl.name);
    vec_push(&directory->acls, acl);
    return true;
}

struct loading {
    struct directory *directory;
    bool is_sound;
};

static bool load_pair(void *context, struct view key, struct view value)
{
    struct loading *loading = context;
    struct directory *directory = loading->directory;
    json_auto_t *json = json_from_view(value);
    struct cursor in = key_parts(key);
    uint8_t part = cursor_u8(&in);
    if (part == 'u')
        return loading->is_sound = load_user(directory, cursor_rest(&in), json);
    if (part == 'a')
        return loading->is_sound = load_acl(directory, json);
    directory->revision = json_get_integer(json, "revision");
    directory->key = get_digest(json, "key");
    return loading->is_sound = directory->key.size > 0;
}

static int compare_acls(const void *left, const void *right)
{
    const struct acl *a = left;
    const struct acl *b = right;
    int order = (int)a->resource - (int)b->resource;
    order = order ? order : view_compare(a->name, b->name);
    order = order ? order : a->is_prefix - b->is_prefix;
    order = order ? order : view_compare(a->user, b->user);
    return order ? order : (int)a->right - (int)b->right;
}

enum status directory_load(struct meta *meta, struct directory **out, struct error *err)
{
    OWNED(directory_release) struct directory *directory = mem_zeroed(sizeof *directory);
    atomic_init(&directory->references, 1);
    pthread_mutex_init(&directory->lock, NULL);
    directory->key = secret_random(32); /* until one is stored */
    struct loading loading = {directory, true};
    TRY(meta_scan(meta, key_of(KEY_DIRECTORY), load_pair, &loading, err));
    if (!loading.is_sound)
        return meta_damaged(err, "a user or an ACL");
    if (directory->acls.count > 0)
        qsort(directory->acls.items, directory->acls.count, sizeof(struct acl), compare_acls);
    vec_each(acl, &directory->acls)
        acl_index_add(&directory->index, acl);
    *out = directory_retain(directory);
    return OK;
}

struct directory *directory_retain(struct directory *directory)
{
    atomic_fetch_add(&directory->references, 1);
    return directory;
}

void directory_release(struct directory **directory)
{
    struct directory *held = *directory;
    *directory = NULL;
    if (held == NULL || atomic_fetch_sub(&held->references, 1) > 1)
        return;
    vec_free(&held->users);
    vec_free(&held->acls);
    acl_index_free(&held->index);
    arena_free(&held->arena);
    map_free_with(&held->proven, free);
    free(held);
}

static int compare_name(const void *name, const void *user)
{
    return view_compare(*(const struct view *)name, view_text(((const struct user *)user)->name));
}

const struct user *directory_user(const struct directory *directory, struct view name)
{
    if (directory->users.count == 0)
        return NULL;
    return bsearch(&name, directory->users.items, directory->users.count, sizeof(struct user),
                   compare_name);
}

struct digest directory_derive(const struct directory *directory, const char *purpose,
                               struct view subject)
{
    struct digest key = hmac_of(DIGEST_SHA256, digest_view(&directory->key), view_text(purpose));
    return hmac_of(DIGEST_SHA256, digest_view(&key), subject);
}

static bool was_proven(struct directory *directory, struct view name, struct digest mark)
{
    LOCKED(&directory->lock);
    const struct digest *known = map_get(&directory->proven, name);
    return known != NULL && secrets_equal(digest_view(known), digest_view(&mark));
}

const struct user *directory_check_secret(struct directory *directory, struct view name,
                                          struct view secret)
{
    /* It takes as long to fail for a name that is nobody's. */
    static const struct user nobody = {.verifiers = {{SCRAM_ITERATIONS_MIN}}};
    if (secret.size == 0 || secret.size > SECRET_MAX_BYTES)
        return NULL;
    const struct user *user = directory_user(directory, name);
    struct digest mark = directory_derive(directory, "proven", secret);
    if (was_proven(directory, name, mark))
        return user;
    bool accepted = false;
    for (enum scram_hash hash = 0; hash < SCRAM_HASHES && !accepted; hash++) {
        const struct verifier *verifier = user ? &user->verifiers[hash] : &nobody.verifiers[0];
        accepted = verifier->iterations > 0 && verifier_accepts(hash, verifier, secret);
    }
    if (!accepted)
        return NULL;
    struct digest *kept = mem_zeroed(sizeof *kept);
    *kept = mark;
    LOCKED(&directory->lock);
    free(map_put(&directory->proven, name, kept));
    return user;
}
