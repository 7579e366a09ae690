/* A recorded model. Compile model.c into your program; main.c is an example.
 *
 * A function that returns an int gives 0, or else leaves a message for model_error. Nothing here prints or
 * exits. One model takes one call at a time. */
#ifndef MODEL_H
#define MODEL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many elements each input and each output has. */
@COUNTS@

struct model;

/* `folder` is this one, or a copy of the data in it. `device` is an index, part of a name, or NULL for the one
 * most like the recorded one. Even if it fails, `*m` has the message, and must be freed. */
int model_init(struct model **m, const char *folder, const char *device);

/* Runs one frame, and waits for it. */
@STEP@;

/* Goes back to the state with which the first recorded frame began. After a failed step, it comes first. */
int model_reset(struct model *m);

const char *model_error(const struct model *m);
void model_free(struct model *m);

#ifdef __cplusplus
}
#endif

#endif
