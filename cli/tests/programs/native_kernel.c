/* A host function that changes a buffer, between a launch that takes the fault and one that passes
 * it on. */
#include "common.h"

struct arguments {
    cl_uint value;
    void *data;
};

static void CL_CALLBACK poke(void *copy) {
    struct arguments *arguments = copy;
    ((cl_uint *)arguments->data)[2] = arguments->value;
}

int main(void) {
    start();
    NEED(device_number(CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_NATIVE_KERNEL, "native kernels");
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    run(advance, data, 5, model);
    struct arguments arguments = {4242, data};
    OK(clEnqueueNativeKernel(queue, poke, &arguments, sizeof arguments, 1, &data,
                             (const void *[]){&arguments.data}, 0, NULL, NULL));
    arguments.value = 0;
    model[2] = 4242;
    run(carry, data, 6, model);
    verify_buffer("poked", data, model, BYTES);
}
