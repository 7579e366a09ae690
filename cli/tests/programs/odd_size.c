/* A buffer of as many bytes as the argument says, uploaded three times. The fault lands in its last
 * byte. */
#include "common.h"

int main(void) {
    size_t size = atol(variant);
    find_device();
    open_context();
    cl_kernel last = kernel_from(FAULT_PRELUDE "kernel void last(global uchar *data, uint size) {\n"
                                               "    data[size - 1] = 40 + FAULT;\n"
                                               "}\n",
                                 "last");
    unsigned char *model = fenced(size), *got = fenced(size);
    noise(model, size, 1);
    cl_mem data = buffer_of(model, size);
    for (int again = 0; again < 2; again++)
        OK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, size, model, 0, NULL, NULL));
    SET_ARG(last, 0, data);
    SET_ARG(last, 1, (cl_uint)size);
    launch(last, 1);
    model[size - 1] = 40;
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, size, got, 0, NULL, NULL));
    verify("odd size", got, model, size);
}
