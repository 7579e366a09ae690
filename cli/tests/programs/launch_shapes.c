/* A launch in three dimensions with an offset and a work-group size, of source given in pieces. */
#include "common.h"

int main(void) {
    find_device();
    open_context();
    static const char body[] =
        "kernel void where(global uint *out) {\n"
        "    size_t x = get_global_id(0) - 1, y = get_global_id(1) - 2, z = get_global_id(2) - 3;\n"
        "    size_t i = x + 4 * y + 16 * z;\n"
        "    out[i] = get_group_id(0) + 10 * get_group_id(1) + 100 * get_group_id(2);\n"
        "    out[i] += i == 63 ? FAULT : 0;\n";
    /* One piece has a length and no terminator; a zero length means that there is one. */
    const char *pieces[] = {FAULT_PRELUDE, memcpy(fenced(strlen(body)), body, strlen(body)),
                            "}\nnot part of the source"};
    program = MAKE(clCreateProgramWithSource, context, 3, pieces, (size_t[]){0, strlen(body), 2});
    cl_kernel where = MAKE(clCreateKernel, build(program, NULL), "where");
    cl_mem out = empty_buffer(BYTES);
    SET_ARG(where, 0, out);
    OK(clEnqueueNDRangeKernel(queue, where, 3, XYZ(1, 2, 3), XYZ(4, 4, 4), XYZ(2, 4, 1), 0, NULL,
                              NULL));
    cl_uint want[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        want[i] = i % 4 / 2 + 100 * (i / 16);
    verify_buffer("groups", out, want, BYTES);
}
