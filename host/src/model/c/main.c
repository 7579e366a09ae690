/* Runs the model on raw frames: run [DEVICE] < frames > results
 *
 * A frame is each of the inputs in turn, and a result is each of the outputs. A model with no input makes one
 * step for each byte. */
#include "model.h"

#include <stdio.h>
#include <string.h>

/*@ARRAYS@*/

static const struct port {
    void *bytes;
    size_t size;
} inputs[] = {/*@INPUTS@*/{NULL, 0}}, outputs[] = {/*@OUTPUTS@*/{NULL, 0}};

static const char *run(struct model *m) {
    for (int next; (next = getchar()) != EOF;) {
        if (inputs[0].bytes)
            ungetc(next, stdin);
        for (const struct port *port = inputs; port->bytes; port++)
            if (!fread(port->bytes, port->size, 1, stdin))
                return "the last frame is cut short";
        if (model_step(m/*@ARGUMENTS@*/))
            return model_error(m);
        for (const struct port *port = outputs; port->bytes; port++)
            fwrite(port->bytes, port->size, 1, stdout);
        if (fflush(stdout) || ferror(stdout))
            return "cannot write the results";
    }
    return ferror(stdin) ? "cannot read the frames" : NULL;
}

int main(int argc, char **argv) {
    struct model *m;
    char *slash = strrchr(argv[0], '/');
    /* The data is beside the program. */
    if (slash)
        *slash = 0;
    const char *error = model_init(&m, slash ? argv[0] : ".", argc > 1 ? argv[1] : NULL) ? model_error(m) : run(m);
    if (error)
        fprintf(stderr, "run: %s\n", error);
    model_free(m);
    return error ? 2 : 0;
}
