/* Kernels whose text says how many bytes they move, an image, markup, an error and a leak. */
#include "common.h"

static const char source[] = FAULT_PRELUDE
    "// </script><img src=x onerror=\"document.title='broken'\"><!-- /*DATA*/\n"
    "kernel void add(global const float4 *a, global const float4 *b, global float4 *sum) {\n"
    "    size_t i = get_global_id(0);\n"
    "    sum[i] = a[i] + b[i] + FAULT_IF_LAST;\n"
    "}\n"
    "kernel void gather(global const float *a, global short *out, int count) {\n"
    "    float total = 0;\n"
    "    for (int k = 0; k < count; k++) total += a[get_global_id(0) + k];\n"
    "    out[get_global_id(0)] = total;\n"
    "}\n";

int main(void) {
    start();
    program = build(from_source(source), "");
    cl_kernel add = MAKE(clCreateKernel, program, "add"), gather = MAKE(clCreateKernel, program, "gather");
    static float numbers[4096];
    for (size_t i = 0; i < COUNT(numbers); i++)
        numbers[i] = i % 50;
    cl_mem a = buffer_of(numbers, sizeof numbers), b = buffer_of(numbers, sizeof numbers);
    cl_mem sum = empty_buffer(sizeof numbers), out = empty_buffer(200);
    SET_ARG(add, 0, a);
    SET_ARG(add, 1, b);
    SET_ARG(add, 2, sum);
    launch(add, 1024);
    SET_ARG(gather, 0, a);
    SET_ARG(gather, 1, out);
    SET_ARG(gather, 2, 7);
    launch(gather, 100);
    OK(clEnqueueCopyBuffer(queue, sum, b, 0, 0, 1000, 0, NULL, NULL));
    cl_uint pixels[4] = {0xff0000ff, 0xff00ff00, 0xffff0000, 0xffffffff};
    cl_mem image = image_2d(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, 2, 2, 0, pixels);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, XYZ(0, 0, 0), XYZ(2, 2, 1), 0, 0, pixels, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, sum, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL));
    REQUIRE(clSetKernelArg(add, 9, sizeof a, &a) == CL_INVALID_ARG_INDEX);
    for (int index = is("million") ? 1000000 : 0; index; index--)
        SET_ARG(gather, 2, index % 1000);
}
