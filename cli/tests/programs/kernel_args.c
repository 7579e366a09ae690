/* Every kind of kernel argument, among them a number that equals a live handle. The argument is
 * the build options: drivers keep argument info under some and not under others. */
#include "common.h"

static const char source[] = FAULT_PRELUDE
    "typedef struct { uint a; uchar b; ulong c; } record;\n"
    "kernel void mix_args(ulong number, global ulong *out, ulong same_as_handle, local uint *shared,\n"
    "                     global uint *nothing, global uint *null_handle, constant uint *table,\n"
    "                     uint2 pair, record fields, char tiny, ulong zero) {\n"
    "    shared[255] = table[3];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    out[0] = number;\n"
    "    out[1] = same_as_handle + FAULT;\n"
    "    out[2] = shared[255];\n"
    "    out[3] = (nothing == 0) + (null_handle == 0) + zero;\n"
    "    out[4] = pair.x * 100 + pair.y;\n"
    "    out[5] = fields.a + fields.b + fields.c + tiny;\n"
    "}\n";

int main(void) {
    find_device();
    open_context();
    cl_kernel kernel = MAKE(clCreateKernel, build(from_source(source), variant), "mix_args");
    cl_uint model[WORDS];
    cl_mem table = seeded_buffer(model, 1), out = empty_buffer(6 * 8);
    struct {
        cl_uint a;
        cl_uchar b;
        cl_ulong c;
    } fields = {1000, 200, 30};
    SET_ARG(kernel, 0, (cl_ulong)0x123456789abcdef0);
    SET_ARG(kernel, 1, out);
    SET_ARG(kernel, 2, (cl_ulong)(uintptr_t)table);
    OK(clSetKernelArg(kernel, 3, 1024, NULL));
    OK(clSetKernelArg(kernel, 4, sizeof(cl_mem), NULL));
    SET_ARG(kernel, 5, (cl_mem)NULL);
    SET_ARG(kernel, 6, table);
    SET_ARG(kernel, 7, ((cl_uint2){{7, 8}}));
    SET_ARG(kernel, 8, fields);
    SET_ARG(kernel, 9, (cl_char)4);
    SET_ARG(kernel, 10, (cl_ulong)0);
    launch(kernel, 1);

    cl_ulong got[6], want[6] = {0x123456789abcdef0, (uintptr_t)table, model[3], 2, 708, 1234};
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, sizeof got, got, 0, NULL, NULL));
    compare("arguments", got, want, sizeof got);
    puts("the arguments arrived");
}
