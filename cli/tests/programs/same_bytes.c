/* Many launches, each followed by a read into the same bytes, and one wait at the end. */
#include "common.h"

int main(void) {
    start();
    if (is("out-of-order")) {
        NEED(device_number(CL_DEVICE_QUEUE_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "out-of-order queues");
        queue = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    }
    cl_uint model[WORDS], got[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    cl_event last = NULL;
    for (cl_uint step = 0; step < 300; step++) {
        cl_event ran = run_on(queue, step < 299 ? carry : advance, data, step, last);
        advance_on_host(model, WORDS, step);
        OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, got, 1, &ran, &last));
    }
    OK(clFinish(queue));
    verify("last", got, model, BYTES);
}
