/* One kernel keeps a buffer's address in memory, and another reaches that buffer only through it. */
#include "common.h"

int main(void) {
    find_device();
    open_context();
    program = build(from_source("kernel void keep(global uint *data, global ulong *kept) { *kept = (ulong)data; }\n"
                                "kernel void follow(global ulong *kept, global uint *out) {\n"
                                "    out[get_global_id(0)] = ((global uint *)*kept)[get_global_id(0)];\n"
                                "}\n"),
                    NULL);
    cl_kernel keep = MAKE(clCreateKernel, program, "keep"), follow = MAKE(clCreateKernel, program, "follow");
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1), kept = empty_buffer(8), out = empty_buffer(BYTES);
    SET_ARG(keep, 0, data);
    SET_ARG(keep, 1, kept);
    launch(keep, 1);
    OK(clFinish(queue));
    SET_ARG(follow, 0, kept);
    SET_ARG(follow, 1, out);
    launch(follow, WORDS);
    verify_buffer("followed", out, model, BYTES);
}
