/* `brain train`, which runs the server's simulator in this process. */
#include "brain/agent.h"
#include "brain/training.h"
#include "cli/brain.h"
#include "cli/progress.h"

#include <stdio.h>

static void print_network(const struct network *network, struct buf *out)
{
    buf_put_text(out,
                 "/* The compaction agent's weights: the output of `streamlake brain train`. */\n");
    network_print(network, out);
}

enum status run_brain_train(struct invocation *call, struct error *err)
{
    const char *text = flag_value(call, "seed");
    int64_t seed = SHIPPED_SEED;
    if (text != NULL && (!view_to_integer(view_text(text), &seed) || seed < 0))
        return usage_error(call, err, "--seed must be a whole number, 0 or more");
    OWNED(progress_stop) struct progress progress = {.activity = "training"};
    progress_start(&progress);
    struct network network = agent_train((uint64_t)seed, TRAINING_GENERATIONS);
    progress_stop(&progress);

    OWNED(buf_free) struct buf trained = {0};
    OWNED(buf_free) struct buf shipped = {0};
    print_network(&network, &trained);
    print_network(&shipped_network, &shipped);
    fputs(buf_text(&trained), stdout);
    if (view_equal(buf_view(&trained), buf_view(&shipped)))
        print_problem("these are the weights that this build has");
    else
        print_problem("this build has other weights; to use these, write them to "
                      "src/brain/weights.def and build again");
    return OK;
}
