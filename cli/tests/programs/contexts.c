/* Two contexts alive at once, on "one-platform" or on "two-platforms". */
#include "common.h"

int main(void) {
    REQUIRE(is("one-platform") || is("two-platforms"));
    cl_platform_id platforms[8];
    cl_uint count;
    OK(clGetPlatformIDs(COUNT(platforms), platforms, &count));
    NEED(is("one-platform") || count >= 2, "a second platform");
    struct {
        cl_command_queue queue;
        cl_kernel kernel;
        cl_mem data;
        cl_uint model[WORDS];
    } sides[2];
    for (int i = 0; i < 2; i++) {
        platform = platforms[is("two-platforms") ? i : 0];
        const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform, 0};
        context = MAKE(clCreateContextFromType, properties, CL_DEVICE_TYPE_ALL, NULL, NULL);
        /* The program learns of its device from the context alone. */
        device = QUERY(cl_device_id, clGetContextInfo, context, CL_CONTEXT_DEVICES);
        build_common();
        sides[i].queue = MAKE(clCreateCommandQueue, context, device, 0);
        sides[i].kernel = advance;
        sides[i].data = seeded_buffer(sides[i].model, i);
    }
    for (int i = 0; i < 2; i++) {
        queue = sides[i].queue;
        run(sides[i].kernel, sides[i].data, 5 + i, sides[i].model);
    }
    for (int i = 0; i < 2; i++) {
        queue = sides[i].queue;
        verify_buffer("context", sides[i].data, sides[i].model, BYTES);
    }
}
