/* The built-in kernel of layers/built_in.c. */
#include "common.h"

int main(void) {
    const char *name = "add_bytes";
    find_device();
    open_context();
    NEED(device_text_has(CL_DEVICE_BUILT_IN_KERNELS, name), name);
    program = MAKE(clCreateProgramWithBuiltInKernels, context, 1, &device, name);
    cl_kernel add = MAKE(clCreateKernel, build(program, NULL), name);
    cl_char left[64], right[64], sum[64] = {0};
    cl_mem out = buffer_of(sum, sizeof sum);
    for (int i = 0; i < 64; i++) {
        left[i] = i;
        right[i] = 7;
        sum[i] = i + 7;
    }
    SET_ARG(add, 0, buffer_of(left, sizeof left));
    SET_ARG(add, 1, buffer_of(right, sizeof right));
    SET_ARG(add, 2, out);
    launch(add, 64);
    verify_buffer("sum", out, sum, sizeof sum);
}
