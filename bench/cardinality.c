/* cardinality FILE... : learns from a sample of these Parquet files, and estimates what share of
 * their rows passes each filter on standard input. A filter is a line of Iceberg's JSON, in which
 * the sides of an OR exclude each other.
 *
 * The first line of output has the network's bytes, and the rows of the sample and of one that
 * takes as many bytes as the network. Each later one has the estimates of the network, of those two
 * samples, and of independent histograms. */
#include "brain/demand.h"
#include "brain/spn.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct input {
    int descriptor;
    struct parquet_reader *reader;
    struct schema schema;
};

static enum status read_at(void *context, uint64_t position, size_t size, uint8_t *to,
                           struct error *err)
{
    const struct input *input = context;
    return pread(input->descriptor, to, size, (off_t)position) == (ssize_t)size
               ? OK
               : error_set(err, ERR_IO, "a file ends early");
}

static enum status input_open(const char *path, struct input *input, struct error *err)
{
    input->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (input->descriptor < 0)
        return error_from_errno(err, errno, "cannot open %s", path);
    struct parquet_source source = {read_at, input,
                                    (uint64_t)lseek(input->descriptor, 0, SEEK_END)};
    json_auto_t *schema = NULL;
    TRY(parquet_reader_open(source, &input->reader, err));
    TRY(parquet_reader_schema(input->reader, &schema, err));
    return schema_from_json(schema, &input->schema, err);
}

/* The tests that are still to be applied to a box. */
struct rest {
    const struct test *test;
    const struct rest *next;
};

static double by_network(const struct spn *network, struct box box, const struct rest *rest)
{
    if (rest == NULL)
        return spn_estimate(network, &box);
    const struct test *test = rest->test;
    struct rest right = {test->right, rest->next};
    switch (test->kind) {
    case TEST_BOTH:
        return by_network(network, box, &(struct rest){test->left, &right});
    case TEST_EITHER:
        return by_network(network, box, &(struct rest){test->left, rest->next}) +
               by_network(network, box, &right);
    case TEST_RANGE:
        box.low[test->dimension] = MAX(box.low[test->dimension], test->low);
        box.high[test->dimension] = MIN(box.high[test->dimension], test->high);
        return by_network(network, box, rest->next);
    default:
        return test->kind == TEST_ALWAYS ? by_network(network, box, rest->next) : 0;
    }
}

static double by_sample(const struct sampler *sampler, size_t rows, const struct test *test)
{
    size_t passing = 0;
    for (size_t i = 0; i < rows; i++) {
        struct extents row = extents_empty();
        extents_add(&row, &sampler->sample, i * sampler->sample.count / rows, sampler->dimensions);
        passing += test_may_pass(test, &row);
    }
    return (double)passing / (double)rows;
}

static void print_estimates(const struct demand *demand, const struct sampler *sampler)
{
    const struct points *sample = &sampler->sample;
    OWNED(spn_free) struct spn *network = spn_learn(sample, demand->space.count, false);
    OWNED(spn_free) struct spn *histograms = spn_learn(sample, demand->space.count, true);
    /* As ranks, which both would share, a sample's values take two bytes each. */
    size_t fewer =
        MIN(spn_bytes(network) / (sizeof(uint16_t) * demand->space.count), sample->count);
    printf("%zu %zu %zu\n", spn_bytes(network), sample->count, fewer);
    vec_each(query, &demand->queries) {
        struct rest whole = {query->test};
        printf("%g %g %g %g\n", by_network(network, box_everything(), &whole),
               by_sample(sampler, sample->count, query->test),
               by_sample(sampler, fewer, query->test),
               by_network(histograms, box_everything(), &whole));
    }
}

static enum status run(struct input *inputs, char **paths, size_t count, struct error *err)
{
    size_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(input_open(paths[i], &inputs[i], err));
        rows += (size_t)parquet_reader_rows(inputs[i].reader);
    }
    OWNED(workload_free) struct workload workload = {0};
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;)
        vec_push(&workload.recorded, (struct query){mem_text(line), 1});
    free(line);
    OWNED(demand_free) struct demand demand = {0};
    demand_init(&demand, &workload, &inputs[0].schema);
    if (rows == 0 || demand.space.count == 0)
        return error_set(err, ERR_INVALID, "there are no rows, or no predicates on them");
    OWNED(sampler_free) struct sampler sampler = sampler_start(&demand.space, rows);
    for (size_t i = 0; i < count; i++)
        TRY(space_read(&demand.space, inputs[i].reader, &inputs[i].schema, sampler_visit, &sampler,
                       err));
    print_estimates(&demand, &sampler);
    return OK;
}

int main(int count, char **words)
{
    struct error err = {ERR_INVALID, "usage: cardinality FILE... < FILTERS"};
    OWNED(mem_release) struct input *inputs = mem_zeroed((size_t)count * sizeof *inputs);
    bool is_done = count > 1 && run(inputs, words + 1, (size_t)count - 1, &err) == OK;
    for (int i = 0; i < count; i++) {
        parquet_reader_free(&inputs[i].reader);
        schema_free(&inputs[i].schema);
    }
    if (!is_done)
        fprintf(stderr, "cardinality: %s\n", err.message);
    return !is_done;
}
