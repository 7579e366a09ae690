/* A clone takes its original's arguments, and then the two go their own ways. */
#include "common.h"

int main(void) {
    start();
    cl_uint first_model[WORDS], second_model[WORDS];
    cl_mem first = seeded_buffer(first_model, 1), second = seeded_buffer(second_model, 2);
    SET_ARG(advance, 0, first);
    SET_ARG(advance, 1, 5u);
    cl_kernel clone = MAKE(clCloneKernel, advance);
    run(advance, second, 6, second_model);
    OK(clReleaseKernel(advance));
    launch(clone, WORDS);
    advance_on_host(first_model, WORDS, 5);
    verify_buffer("clone", first, first_model, BYTES);
}
