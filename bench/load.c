/* The client that the benchmarks aim at every broker. It does as little as librdkafka allows, as it
 * shares the cores with the broker.
 *
 * 1. Record n is line n of the file, which repeats as needed, and goes to partition n % PARTITIONS.
 * 2. Once prepared, it prints "ready" and waits for a line, so that its caller times only the work.
 * 3. It ends by printing the records, the bytes, and a checksum of each value and its place.
 * 4. `pace=RATE` produces RATE records a second, consumes them, and goes on to print the
 *    median, 99th percentile and greatest delay in microseconds. A delay counts from when the
 *    record was due, so a broker gains nothing by holding the producer up. */
#include "base/buffer.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    FIXED_ARGUMENTS = 6,
    POLL_MS = 100,
    SETTLE_MS = 1100,
    PATIENCE_MS = 60000,
    CONSUME_RECORDS = 1000,
    SECOND_MICROS = 1000000,
    PACE_STEP_MICROS = 200,
};

struct tally {
    int64_t records;
    uint64_t bytes;
    uint64_t checksum;
};

struct load {
    int64_t partitions;
    int64_t records;
    rd_kafka_t *client;
    rd_kafka_topic_t *topic;
    int64_t acknowledged;
    struct tally tally;
};

typedef VEC(struct view) line_list;

static _Noreturn void fail(const char *what, const char *why)
{
    fprintf(stderr, "load: %s: %s\n", what, why);
    _exit(1);
}

static void check(const char *what, rd_kafka_resp_err_t result)
{
    if (result)
        fail(what, rd_kafka_err2str(result));
}

static void count(struct load *load, int64_t number, struct view value)
{
    load->tally.records++;
    load->tally.bytes += value.size;
    load->tally.checksum += XXH3_64bits_withSeed(value.data, value.size, (uint64_t)number);
}

static void on_delivery(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    (void)client;
    check("produce", message->err);
    ((struct load *)context)->acknowledged++;
}

static void open_client(struct load *load, rd_kafka_type_t type, const char *topic, char **options)
{
    char why[256];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (; *options != NULL; options++) {
        OWNED(mem_release) char *option = mem_text(*options);
        char *value = option;
        const char *name = strsep(&value, "=");
        if (rd_kafka_conf_set(conf, name, value, why, sizeof why) != RD_KAFKA_CONF_OK)
            fail(name, why);
    }
    rd_kafka_conf_set_opaque(conf, load);
    if (type == RD_KAFKA_PRODUCER)
        rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    load->client = rd_kafka_new(type, conf, why, sizeof why);
    if (load->client == NULL)
        fail("start the client", why);
    load->topic = rd_kafka_topic_new(load->client, topic, NULL);
    if (load->topic == NULL)
        fail(topic, rd_kafka_err2str(rd_kafka_last_error()));
    const struct rd_kafka_metadata *metadata;
    check("metadata", rd_kafka_metadata(load->client, 0, load->topic, &metadata, PATIENCE_MS));
    rd_kafka_metadata_destroy(metadata);
}

static void await_start(void)
{
    puts("ready");
    if (fflush(stdout) != 0 || getchar() == EOF)
        fail("start", "the caller has gone");
}

/* The file stays mapped until the program ends. */
static void read_lines(const char *path, int64_t most, line_list *out)
{
    struct stat file;
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &file) != 0)
        fail(path, strerror(errno));
    void *data = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        fail(path, strerror(errno));
    close(descriptor);
    struct view rest = view_of(data, (size_t)file.st_size);
    while (rest.size > 0 && (int64_t)out->count < most)
        vec_push(out, view_split(&rest, '\n'));
    if (out->count == 0)
        fail(path, "it has no lines");
}

static void send_record(struct load *load, const line_list *lines, int64_t n)
{
    struct view value = lines->items[(size_t)n % lines->count];
    while (rd_kafka_produce(load->topic, (int32_t)(n % load->partitions), 0, (void *)value.data,
                            value.size, NULL, 0, NULL) != 0) {
        if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            check("produce", rd_kafka_last_error());
        rd_kafka_poll(load->client, POLL_MS);
    }
}

static void produce(struct load *load, const char *path)
{
    line_list lines = {0};
    read_lines(path, load->records, &lines);
    for (int64_t n = 0; n < load->records; n++)
        count(load, n, lines.items[(size_t)n % lines.count]);
    /* An idempotent producer asks for its id on a timer, and librdkafka has no call to await it. */
    rd_kafka_poll(load->client, SETTLE_MS);
    await_start();
    for (int64_t n = 0; n < load->records; n++)
        send_record(load, &lines, n);
    check("flush", rd_kafka_flush(load->client, -1));
    load->tally.records = load->acknowledged;
    free(lines.items);
}

static rd_kafka_queue_t *start_consuming(struct load *load)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(load->client);
    for (int32_t partition = 0; partition < load->partitions; partition++)
        if (rd_kafka_consume_start_queue(load->topic, partition, 0, queue) != 0)
            check("consume", rd_kafka_last_error());
    return queue;
}

/* Returns the record's number. */
static int64_t take_message(struct load *load, rd_kafka_message_t *message)
{
    check("consume", message->err);
    int64_t number = message->offset * load->partitions + message->partition;
    count(load, number, view_of(message->payload, message->len));
    rd_kafka_message_destroy(message);
    return number;
}

static void consume(struct load *load)
{
    await_start();
    rd_kafka_queue_t *queue = start_consuming(load);
    while (load->tally.records < load->records) {
        rd_kafka_message_t *messages[CONSUME_RECORDS];
        size_t wanted = (size_t)MIN(load->records - load->tally.records, CONSUME_RECORDS);
        ssize_t received = rd_kafka_consume_batch_queue(queue, PATIENCE_MS, messages, wanted);
        if (received <= 0)
            fail("consume", "the broker has stopped sending");
        for (ssize_t i = 0; i < received; i++)
            take_message(load, messages[i]);
    }
}

struct pacing {
    struct load producer;
    line_list lines;
    int64_t rate;
    int64_t start_micros;
};

static int64_t now_micros(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_MICROS + now.tv_nsec / 1000;
}

static int64_t due_micros(const struct pacing *pacing, int64_t number)
{
    return pacing->start_micros + number * SECOND_MICROS / pacing->rate;
}

static void *produce_at_pace(void *argument)
{
    struct pacing *pacing = argument;
    for (int64_t n = 0; n < pacing->producer.records; n++) {
        int64_t early_micros = due_micros(pacing, n) - now_micros();
        if (early_micros > 0) {
            rd_kafka_poll(pacing->producer.client, 0);
            usleep((useconds_t)MAX(early_micros, PACE_STEP_MICROS));
        }
        send_record(&pacing->producer, &pacing->lines, n);
    }
    check("flush", rd_kafka_flush(pacing->producer.client, -1));
    return NULL;
}

static int compare_delays(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* Returns the delays, sorted. */
static int64_t *pace(struct load *load, int64_t rate, const char *path, char **options)
{
    struct pacing pacing = {{load->partitions, load->records}, .rate = rate};
    open_client(&pacing.producer, RD_KAFKA_PRODUCER, rd_kafka_topic_name(load->topic), options);
    read_lines(path, load->records, &pacing.lines);
    rd_kafka_queue_t *queue = start_consuming(load);
    rd_kafka_poll(pacing.producer.client, SETTLE_MS);
    int64_t *delays = mem_zeroed((size_t)load->records * sizeof *delays);
    await_start();
    pacing.start_micros = now_micros();
    pthread_t producer = thread_start("pace", produce_at_pace, &pacing);
    for (int64_t i = 0; i < load->records; i++) {
        rd_kafka_message_t *message = rd_kafka_consume_queue(queue, PATIENCE_MS);
        if (message == NULL)
            fail("consume", "the broker has stopped sending");
        delays[i] = now_micros() - due_micros(&pacing, take_message(load, message));
    }
    pthread_join(producer, NULL);
    struct load sent = {0};
    for (int64_t n = 0; n < load->records; n++)
        count(&sent, n, pacing.lines.items[(size_t)n % pacing.lines.count]);
    if (sent.tally.checksum != load->tally.checksum)
        fail("consume", "the records are not those that were produced");
    free(pacing.lines.items);
    qsort(delays, (size_t)load->records, sizeof *delays, compare_delays);
    return delays;
}

int main(int argc, char **argv)
{
    struct load load = {0};
    struct view rate_text = view_text(argc >= FIXED_ARGUMENTS ? argv[1] : "");
    struct view action = view_split(&rate_text, '=');
    int64_t rate = 0;
    bool produces = view_is(action, "produce");
    bool paces = view_is(action, "pace") && view_to_integer(rate_text, &rate) && rate > 0;
    if (!(produces || paces || view_is(action, "consume")) ||
        !view_to_integer(view_text(argv[3]), &load.partitions) || load.partitions < 1 ||
        !view_to_integer(view_text(argv[4]), &load.records) || load.records < 1) {
        fputs("Usage: load produce|consume|pace=RATE TOPIC PARTITIONS RECORDS FILE [KEY=VALUE]...\n"
              "The settings are librdkafka's. Consume does not read the file.\n",
              stderr);
        return 2;
    }
    /* Otherwise each large request and reply gets fresh pages, and pays for their faults. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 1024 * MIB);
    mallopt(M_TOP_PAD, 64 * MIB);
    open_client(&load, produces ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, argv[2],
                argv + FIXED_ARGUMENTS);
    int64_t *delays = NULL;
    if (produces)
        produce(&load, argv[5]);
    else if (paces)
        delays = pace(&load, rate, argv[5], argv + FIXED_ARGUMENTS);
    else
        consume(&load);
    printf("%" PRId64 " %" PRIu64 " %" PRIu64 "\n", load.tally.records, load.tally.bytes,
           load.tally.checksum);
    if (delays != NULL)
        printf("%" PRId64 " %" PRId64 " %" PRId64 "\n", delays[load.records / 2],
               delays[load.records * 99 / 100], delays[load.records - 1]);
    _exit(fflush(stdout) != 0); /* a tidy end would only run beside the caller's final sync */
}
