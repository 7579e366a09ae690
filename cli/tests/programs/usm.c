/* Intel's unified shared memory: "device" memory moved by commands, or "host" or "shared" memory
 * that the program reads and writes with no call. */
#include "common.h"

#define LOOK_UP(name) __typeof__(name) *name = extension(#name)

static cl_uint model[WORDS];

static void run_at(cl_kernel kernel, cl_uint *data, cl_uint add) {
    LOOK_UP(clSetKernelArgMemPointerINTEL);
    OK(clSetKernelArgMemPointerINTEL(kernel, 0, data));
    SET_ARG(kernel, 1, add);
    launch(kernel, WORDS);
    advance_on_host(model, WORDS, add);
}

static void on_device(void) {
    LOOK_UP(clDeviceMemAllocINTEL);
    LOOK_UP(clEnqueueMemcpyINTEL);
    LOOK_UP(clEnqueueMemFillINTEL);
    LOOK_UP(clGetMemAllocInfoINTEL);
    LOOK_UP(clMemBlockingFreeINTEL);
    cl_uint *base = MAKE(clDeviceMemAllocINTEL, context, device, NULL, 3 * BYTES, 0);
    cl_uint *data = base + WORDS, got[WORDS], word = 77;
    REQUIRE(QUERY(void *, clGetMemAllocInfoINTEL, context, base, CL_MEM_ALLOC_BASE_PTR_INTEL) ==
            base);
    OK(clEnqueueMemcpyINTEL(queue, CL_TRUE, data, model, BYTES, 0, NULL, NULL));
    OK(clEnqueueMemFillINTEL(queue, data + 8, &word, 4, 8, 0, NULL, NULL));
    model[8] = model[9] = word;
    run_at(advance, data, 5);
    OK(clEnqueueMemcpyINTEL(queue, CL_FALSE, data + WORDS, data, BYTES, 0, NULL, NULL));
    OK(clEnqueueMemcpyINTEL(queue, CL_FALSE, got, data + WORDS, BYTES, 0, NULL, NULL));
    OK(clFinish(queue));
    verify("copied", got, model, BYTES);
    OK(clMemBlockingFreeINTEL(context, base));
}

/* The fault comes before the host's second write. */
static void directly(void) {
    LOOK_UP(clHostMemAllocINTEL);
    LOOK_UP(clSharedMemAllocINTEL);
    LOOK_UP(clEnqueueMigrateMemINTEL);
    LOOK_UP(clEnqueueMemAdviseINTEL);
    LOOK_UP(clMemFreeINTEL);
    cl_uint *data = is("host") ? MAKE(clHostMemAllocINTEL, context, NULL, BYTES, 0)
                               : MAKE(clSharedMemAllocINTEL, context, device, NULL, BYTES, 0);
    memcpy(data, model, BYTES);
    if (is("shared")) {
        OK(clEnqueueMemAdviseINTEL(queue, data, BYTES, 0, 0, NULL, NULL));
        OK(clEnqueueMigrateMemINTEL(queue, data, BYTES, CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));
    }
    run_at(advance, data, 5);
    OK(clFinish(queue));
    data[WORDS - 2] = model[WORDS - 2] = 22;
    run_at(carry, data, 6);
    OK(clFinish(queue));
    verify("direct", data, model, BYTES);
    OK(clMemFreeINTEL(context, data));
}

int main(void) {
    start();
    NEED_EXTENSION("cl_intel_unified_shared_memory");
    pattern(model, WORDS, 1);
    if (is("device"))
        on_device();
    else if (is("host") || is("shared"))
        directly();
    else
        UNKNOWN_VARIANT();
}
