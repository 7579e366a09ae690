/* Launch 0 runs, the next call fails, and launch 1 is cancelled. A command buffer then makes launches 2 and
 * 3. Only the last, launch 4, is of `advance`. */
#include "common.h"

static void two_in_a_command_buffer(void) {
    NEED_EXTENSION("cl_khr_command_buffer");
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *) =
        extension("clCreateCommandBufferKHR");
    cl_int (*add)(void *, void *, void *, cl_kernel, cl_uint, void *, const size_t *, void *, cl_uint,
                  cl_uint *, cl_uint *, void *) = extension("clCommandNDRangeKernelKHR");
    cl_int (*finalize)(void *) = extension("clFinalizeCommandBufferKHR");
    cl_int (*enqueue)(cl_uint, void *, void *, cl_uint, void *, void *) =
        extension("clEnqueueCommandBufferKHR");
    void *commands = MAKE(create, 1, &queue, NULL);
    cl_uint first;
    OK(add(commands, NULL, NULL, carry, 1, NULL, XYZ(WORDS, 1, 1), NULL, 0, NULL, &first, NULL));
    OK(add(commands, NULL, NULL, carry, 1, NULL, XYZ(WORDS, 1, 1), NULL, 1, &first, NULL, NULL));
    OK(finalize(commands));
    OK(enqueue(0, NULL, commands, 0, NULL, NULL));
    OK(clFinish(queue));
}

int main(void) {
    start();
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    run(carry, data, 1, model);
    OK(clFinish(queue));
    REQUIRE(clEnqueueNDRangeKernel(queue, carry, 0, NULL, NULL, NULL, 0, NULL, NULL) != CL_SUCCESS);

    cl_event gate = MAKE(clCreateUserEvent, context);
    cl_event cancelled = run_on(MAKE(clCreateCommandQueue, context, device, 0), carry, data, 1, gate);
    OK(clSetUserEventStatus(gate, CL_OUT_OF_RESOURCES));
    REQUIRE(clWaitForEvents(1, &cancelled) != CL_SUCCESS);

    two_in_a_command_buffer();
    advance_on_host(model, WORDS, 1);
    advance_on_host(model, WORDS, 1);
    run(advance, data, 2, model);
    verify_buffer("all", data, model, BYTES);
}
