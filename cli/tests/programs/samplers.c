/* A kernel reads one image through a sampler and writes another. The coordinates run past the
 * edge, so a replay with another sampler gets other pixels. */
#include "common.h"

static const char source[] = FAULT_PRELUDE
    "kernel void shift(read_only image2d_t in, sampler_t sampler, write_only image2d_t out) {\n"
    "    int x = get_global_id(0);\n"
    "    uint4 pixel = read_imageui(in, sampler, (float2)((x + 3.5f) / 8, 0.75f));\n"
    "    pixel.x ^= FAULT_IF_LAST;\n"
    "    write_imageui(out, (int2)(x, 0), pixel);\n"
    "}\n";

int main(void) {
    find_device();
    open_context();
    NEED_IMAGES();
    cl_sampler sampler;
    if (is("plain")) {
        sampler = MAKE(clCreateSampler, context, CL_TRUE, CL_ADDRESS_REPEAT, CL_FILTER_NEAREST);
    } else if (is("properties")) {
        const cl_sampler_properties properties[] = {
            CL_SAMPLER_NORMALIZED_COORDS, CL_TRUE,           CL_SAMPLER_ADDRESSING_MODE,
            CL_ADDRESS_REPEAT,            CL_SAMPLER_FILTER_MODE, CL_FILTER_NEAREST, 0};
        sampler = MAKE(clCreateSamplerWithProperties, context, properties);
    } else {
        UNKNOWN_VARIANT();
    }
    OK(clRetainSampler(sampler));
    OK(clReleaseSampler(sampler));

    cl_uint pixels[16], want[8], got[8];
    pattern(pixels, 16, 1);
    for (size_t x = 0; x < 8; x++)
        want[x] = pixels[8 + (x + 3) % 8];
    cl_mem in = image_2d(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, 8, 2, 0, pixels);
    cl_mem out = image_2d(CL_MEM_WRITE_ONLY, 8, 1, 0, NULL);
    cl_kernel shift = kernel_from(source, "shift");
    SET_ARG(shift, 0, in);
    SET_ARG(shift, 1, sampler);
    SET_ARG(shift, 2, out);
    launch(shift, 8);
    OK(clEnqueueReadImage(queue, out, CL_TRUE, XYZ(0, 0, 0), XYZ(8, 1, 1), 0, 0, got, 0, NULL, NULL));
    verify("shifted", got, want, sizeof got);
    OK(clReleaseSampler(sampler));
}
