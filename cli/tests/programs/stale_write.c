/* A non-blocking write whose source a read, still pending, will fill: all of it, or a part. */
#include "common.h"

int main(void) {
    start();
    cl_uint model[WORDS], staging[WORDS];
    size_t skip = is("whole") ? 0 : is("part") ? 40 : (UNKNOWN_VARIANT(), 0);
    cl_mem first = seeded_buffer(model, 1), second = empty_buffer(BYTES);
    pattern(staging, WORDS, 2);
    advance_on_host(model, WORDS, 5);
    memcpy(model, staging, skip * 4);

    cl_event gate = MAKE(clCreateUserEvent, context);
    run_on(queue, advance, first, 5, gate);
    OK(clEnqueueReadBuffer(queue, first, CL_FALSE, skip * 4, BYTES - skip * 4, staging + skip, 0,
                           NULL, NULL));
    OK(clEnqueueWriteBuffer(queue, second, CL_FALSE, 0, BYTES, staging, 0, NULL, NULL));
    run(carry, second, 6, model);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    verify_buffer("second", second, model, BYTES);
}
