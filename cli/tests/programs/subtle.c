/* Kernels whose faults, under -DFAULT=1, are easy to excuse or to blame on another. */
#include "common.h"

static const char *const SOURCE =
    FAULT_PRELUDE
    "kernel void all_but_one(global float *x) { if (get_global_id(0)) x[get_global_id(0)] = 5 + FAULT; }\n"
    "kernel void drifts(global float *x) { x[get_global_id(0)] = as_float(as_uint(1.5f) + FAULT); }\n"
    "kernel void magnifies(global float *x) { x[get_global_id(0)] = (x[get_global_id(0)] - 1.5f) * 1e9f; }\n"
    "kernel void jitters(global uint *x) {\n"
    "    if (get_global_id(0) == 0) x[0] = 7 + FAULT;\n"
    "    else x[1 + atomic_inc(x + 63) % 62] = get_global_id(0);\n"
    "}\n";

int main(void) {
    start();
    cl_program own = build(from_source(SOURCE), NULL);
    cl_uint words[WORDS] = {0};
    cl_mem data = is("all_but_one") ? empty_buffer(BYTES)
                                    : MAKE(clCreateBuffer, context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, BYTES, words);
    const char *names[] = {variant, is("drifts") ? "magnifies" : NULL, NULL};
    for (const char **name = names; *name; name++) {
        cl_kernel kernel = MAKE(clCreateKernel, own, *name);
        SET_ARG(kernel, 0, data);
        launch(kernel, is("jitters") ? 1 << 18 : WORDS);
    }
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, words, 0, NULL, NULL));
}
