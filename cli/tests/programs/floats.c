/* Sixteen results of the type that the argument names, each 1024. The fault moves the last by three
 * units in the last place. "bits" are floats that the kernel's signature calls uint. */
#include "common.h"

static const char source[] = FAULT_PRELUDE
    "#define I get_global_id(0)\n"
    "#define FLOAT_BITS (0x44800000u + 3 * FAULT_IF_LAST)\n"
    "kernel void of_half(global half *out) { vstore_half(1024.0f + 3 * FAULT_IF_LAST, I, out); }\n"
    "kernel void of_float(global float *out) { out[I] = as_float((uint)FLOAT_BITS); }\n"
    "kernel void of_bits(global uint *out) { out[I] = FLOAT_BITS; }\n"
    "kernel void of_double(global double *out) {\n"
    "    out[I] = as_double(0x4090000000000000ul + 3 * FAULT_IF_LAST);\n"
    "}\n"
    "kernel void of_image(write_only image2d_t out) {\n"
    "    write_imagef(out, (int2)(I, 0), (float4)(1024, 1024, 1024, as_float((uint)FLOAT_BITS)));\n"
    "}\n";

int main(void) {
    find_device();
    open_context();
    NEED_EXTENSION("cl_khr_fp64");
    char name[32], got[16 * 8], want[16 * 8];
    snprintf(name, sizeof name, "of_%s", variant);
    program = build(from_source(source), "-cl-kernel-arg-info");
    cl_kernel kernel = MAKE(clCreateKernel, program, name);
    size_t width = is("half") ? 2 : is("double") ? 8 : 4;
    cl_ulong bits = is("half") ? 0x6400 : is("double") ? 0x4090000000000000 : 0x44800000;
    for (size_t i = 0; i < 16; i++)
        memcpy(want + i * width, &bits, width);

    if (is("image")) {
        cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, 4, 1};
        cl_image_format format = {CL_RGBA, CL_FLOAT};
        cl_mem out = MAKE(clCreateImage, context, CL_MEM_WRITE_ONLY, &format, &desc, NULL);
        SET_ARG(kernel, 0, out);
        launch(kernel, 4);
        OK(clEnqueueReadImage(queue, out, CL_TRUE, XYZ(0, 0, 0), XYZ(4, 1, 1), 0, 0, got, 0, NULL,
                              NULL));
        verify(name, got, want, 16 * width);
    } else {
        cl_mem out = empty_buffer(16 * width);
        SET_ARG(kernel, 0, out);
        launch(kernel, 16);
        verify_buffer(name, out, want, 16 * width);
    }
}
