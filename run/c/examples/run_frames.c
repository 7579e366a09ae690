/* Runs a model on raw frames: run_frames MODEL < frames > results
 *
 * A frame is each of the model's inputs in turn, and a result is each of its outputs. */
#include <gputape_model.h>
#include <stdio.h>

/* Returns 0 once the frames have ended. */
static int read_frame(gputape_model *model) {
    const gputape_port *port;
    void *bytes;
    size_t i;
    for (i = 0; (port = gputape_model_input_port(model, i)); i++)
        if (gputape_model_input(model, port->name, port->size, &bytes) || !fread(bytes, port->size, 1, stdin))
            return 0;
    return i > 0;
}

static int write_result(gputape_model *model) {
    const gputape_port *port;
    const void *bytes;
    for (size_t i = 0; (port = gputape_model_output_port(model, i)); i++)
        if (gputape_model_output(model, port->name, port->size, &bytes) || !fwrite(bytes, port->size, 1, stdout))
            return 0;
    return 1;
}

int main(int argc, char **argv) {
    gputape_model *model;
    int status = gputape_model_open(argc == 2 ? argv[1] : NULL, NULL, &model), is_written = 1;
    while (!status && is_written && read_frame(model))
        if (!(status = gputape_model_step(model)))
            is_written = write_result(model);
    if (status)
        fprintf(stderr, "run_frames: %s\n", gputape_model_error(model));
    gputape_model_close(model);
    return status || !is_written || fflush(stdout);
}
