/* Puts or gets numbered objects through any S3 endpoint, and prints the seconds that it took.
 * Each object is noise with its number stamped on every 4 KiB, and a get checks every byte. */
#include "base/clock.h"
#include "base/random.h"
#include "base/thread.h"
#include "client/s3_port.h"

#include <inttypes.h>
#include <stdio.h>

#define USAGE "object-load PUT|GET ENDPOINT KEY SECRET BUCKET/PREFIX COUNT BYTES CONNECTIONS"
#define STAMP_EVERY_BYTES (4 * KIB)

struct load {
    struct api api;
    const char *method;
    const char *prefix;
    int64_t count;
    int64_t size;
    pthread_barrier_t ready;
    _Atomic int64_t next;
};

__attribute__((noreturn)) static void fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    _Exit(1);
}

static void move_object(struct load *load, struct port_link *link, int64_t number,
                        struct buf *object, struct port_reply *reply)
{
    static const char *const headers[] = {"Content-Type: application/octet-stream",
                                          "Expect:", NULL};
    for (size_t at = 0; at + sizeof number <= object->size; at += STAMP_EVERY_BYTES)
        store_u64(object->data + at, (uint64_t)number);
    OWNED(buf_free) struct buf path = {0};
    buf_printf(&path, "%s/%" PRId64, load->prefix, number);
    bool puts = strcmp(load->method, "PUT") == 0;
    struct port_request request = {load->method, buf_text(&path), .headers = puts ? headers : NULL,
                                   .bytes = puts ? buf_view(object) : (struct view){0}};
    struct error err;
    if (port_send(&load->api, link, &request, reply, &err) != OK)
        fail(request.path, err.message);
    if (reply->code != 200)
        fail(request.path, buf_text(&reply->body));
    if (!puts && !view_equal(buf_view(&reply->body), buf_view(object)))
        fail(request.path, "it has other bytes");
}

static void *run_connection(void *argument)
{
    struct load *load = argument;
    OWNED(port_link_close) struct port_link link = {0};
    OWNED(port_reply_free) struct port_reply reply = {0};
    OWNED(buf_free) struct buf object = {0};
    for (uint64_t seed = 1; object.size < (size_t)load->size;)
        buf_put_u64(&object, seeded_next(&seed));
    object.size = (size_t)load->size;
    buf_put_view(&reply.body, buf_view(&object)); /* so that its pages are there */
    pthread_barrier_wait(&load->ready);
    for (int64_t number; (number = load->next++) < load->count;)
        move_object(load, &link, number, &object, &reply);
    return NULL;
}

static int64_t read_count(const char *word)
{
    int64_t count;
    if (!view_to_integer(view_text(word), &count) || count < 1)
        fail("usage", USAGE);
    return count;
}

int main(int argc, char **argv)
{
    if (argc != 9)
        fail("usage", USAGE);
    struct load load = {.method = argv[1], argv[5], read_count(argv[6]), read_count(argv[7])};
    int64_t connections = read_count(argv[8]);
    load.api.status =
        json_pack("{s{ss ss ss ss}}", "s3_config", "s3.endpoint", argv[2], "s3.region", "us-east-1",
                  "s3.access-key-id", argv[3], "s3.secret-access-key", argv[4]);
    pthread_barrier_init(&load.ready, NULL, (unsigned)connections + 1);
    OWNED(vec_free) VEC(pthread_t) threads = {0};
    for (int64_t i = 0; i < connections; i++)
        vec_push(&threads, thread_start("load", run_connection, &load));
    pthread_barrier_wait(&load.ready);
    int64_t began_us = steady_us();
    vec_each(thread, &threads)
        pthread_join(*thread, NULL);
    printf("%.6f\n", (double)(steady_us() - began_us) / 1e6);
    api_close(&load.api);
    return 0;
}
