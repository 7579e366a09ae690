/* Uses and misuses the C library, on a model of `frames host` and on its tape. */
#include "common.h"
#include <gputape_model.h>

static uint32_t frames[9][WORDS], wanted[9][WORDS];

#define FAILS(model, call, code, part) REQUIRE((call) == GPUTAPE_MODEL_##code && strstr(gputape_model_error(model), part))

static void *run_twice(void *model) {
    void *input;
    const void *output;
    REQUIRE(!gputape_model_input(model, "x", BYTES, &input) && !gputape_model_output(model, "out0", BYTES, &output));
    for (size_t turn = 0; turn < 2 * COUNT(frames); turn++) {
        const void *frame = frames[turn % COUNT(frames)];
        REQUIRE(turn != COUNT(frames) || !gputape_model_reset(model));
        REQUIRE(turn % 2 ? !gputape_model_set_input(model, "x", BYTES, frame) : !!memcpy(input, frame, BYTES));
        REQUIRE(!gputape_model_step(model));
        compare("a result", output, wanted[turn % COUNT(frames)], BYTES);
    }
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(fread(frames, sizeof frames, 1, fopen("in0", "rb")) && fread(wanted, sizeof wanted, 1, fopen("out0", "rb")));
    gputape_model *one, *other;
    FAILS(one, gputape_model_open(argv[2], NULL, &one), BAD_FILE, "not a model");
    FAILS(one, gputape_model_step(one), MISUSED, "not a model");
    gputape_model_close(one);
    FAILS(one, gputape_model_open(argv[1], "no such", &one), NO_DEVICE, "no such");
    gputape_model_close(one);
    FAILS(NULL, gputape_model_step(NULL), MISUSED, "NULL");
    gputape_model_close(NULL);

    REQUIRE(!gputape_model_open(argv[1], NULL, &one) && !gputape_model_open(argv[1], "0", &other));
    const gputape_port *port = gputape_model_input_port(one, 0);
    REQUIRE(!strcmp(port->name, "x") && !strcmp(port->type, "uint32") && port->size == BYTES);
    REQUIRE(port->rank == 2 && port->shape[0] == 4 && port->shape[1] == 16 && !gputape_model_input_port(one, 1));
    FAILS(one, gputape_model_step(one), MISUSED, "input x has not been given");
    FAILS(one, gputape_model_set_input(one, "y", BYTES, frames), MISUSED, "no input y; it has x");
    FAILS(one, gputape_model_set_input(one, "x", 4, frames), MISUSED, "256 bytes, not 4");
    FAILS(one, gputape_model_set_input(one, NULL, BYTES, frames), MISUSED, "`name` is NULL");
    REQUIRE(!*gputape_model_error(other));

    pthread_t thread = spawn(run_twice, other);
    run_twice(one);
    pthread_join(thread, NULL);
    gputape_model_close(one), gputape_model_close(other);
}
