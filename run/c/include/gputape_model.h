/* Runs a model from `gputape model`. Link with -lgputape_model. docs/runtime.md is the manual.
 *
 * Models share nothing, so each can run on a thread of its own. One model takes one call at a time, from
 * any thread. Nothing here prints, exits or handles a signal, and a step allocates nothing. */
#ifndef GPUTAPE_MODEL_H
#define GPUTAPE_MODEL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a function that returns an int gives. gputape_model_error says more. */
enum {
    GPUTAPE_MODEL_OK = 0,
    GPUTAPE_MODEL_MISUSED = 1,   /* a null pointer, an unknown name, a wrong size, or an input never given */
    GPUTAPE_MODEL_BAD_FILE = 2,  /* it cannot be read, is damaged, or is no model */
    GPUTAPE_MODEL_NO_DEVICE = 3, /* no device here has what the model needs */
    GPUTAPE_MODEL_FAILED = 4     /* the driver refused a call or lost the device; reset before going on */
};

typedef struct gputape_model gputape_model;

/* An input or an output. It lasts as long as its model. */
typedef struct {
    const char *name;
    const char *type; /* as NumPy names it, such as "float32"; "uint8" if it is not known */
    size_t size;      /* in bytes */
    size_t rank;
    const uint64_t *shape; /* in C order; it has one axis if it is not known */
} gputape_port;

/* `device` is an index from `gputape devices`, part of a name, or NULL for the one most like the model's.
 * Even if it fails, `*model` is a handle that has the message, and must be closed. */
int gputape_model_open(const char *path, const char *device, gputape_model **model);
void gputape_model_close(gputape_model *model);

/* Why the last call that failed did so, in UTF-8. It lasts until the next call with that model. */
const char *gputape_model_error(const gputape_model *model);

/* The ports, counted from 0. After the last, these give NULL. */
const gputape_port *gputape_model_input_port(const gputape_model *model, size_t index);
const gputape_port *gputape_model_output_port(const gputape_model *model, size_t index);

/* These give a port's own memory, after checking that it has `size` bytes. It stays at that address until
 * the model is closed, so ask once. Fill an input before a step, and read an output after it. */
int gputape_model_input(gputape_model *model, const char *name, size_t size, void **bytes);
int gputape_model_output(gputape_model *model, const char *name, size_t size, const void **bytes);

/* Copies bytes into an input. An input keeps its bytes from step to step. */
int gputape_model_set_input(gputape_model *model, const char *name, size_t size, const void *bytes);

/* Runs one frame, and waits for it. */
int gputape_model_step(gputape_model *model);

/* Goes back to the state with which the first recorded frame began. */
int gputape_model_reset(gputape_model *model);

#ifdef __cplusplus
}
#endif

#endif
