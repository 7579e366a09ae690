/* One kernel fills a pipe and another drains it. For layers/pipes.c, where a pipe is a pointer. */
#include "common.h"

int main(void) {
    find_device();
    open_context();
    NEED(device_number(CL_DEVICE_PIPE_SUPPORT), "pipes");
    program = build(from_source(FAULT_PRELUDE
                                "kernel void produce(global uint *packets) {\n"
                                "    packets[get_global_id(0)] = get_global_id(0) + FAULT_IF_LAST;\n"
                                "}\n"
                                "kernel void consume(global uint *packets, global uint *out) {\n"
                                "    out[get_global_id(0)] = packets[get_global_id(0)] * 2;\n"
                                "}\n"),
                    NULL);
    cl_kernel produce = MAKE(clCreateKernel, program, "produce");
    cl_kernel consume = MAKE(clCreateKernel, program, "consume");
    cl_mem packets = MAKE(clCreatePipe, context, 0, 4, WORDS, NULL), out = empty_buffer(BYTES);
    REQUIRE(QUERY(cl_uint, clGetPipeInfo, packets, CL_PIPE_MAX_PACKETS) == WORDS);
    SET_ARG(produce, 0, packets);
    launch(produce, WORDS);
    SET_ARG(consume, 0, packets);
    SET_ARG(consume, 1, out);
    launch(consume, WORDS);
    cl_uint want[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        want[i] = i * 2;
    verify_buffer("drained", out, want, BYTES);
    OK(clReleaseMemObject(packets));
}
