/* A long, steady loop on two threads, each with events that live for a few rounds. Half way, one command
 * fails and a buffer is made. With "old-event", the last call names the first event. */
#include "common.h"

#include <pthread.h>

enum { ROUNDS = 3000, KEPT = 3 };

static void *loop(void *unused) {
    cl_command_queue own = MAKE(clCreateCommandQueue, context, device, 0);
    cl_kernel kernel = MAKE(clCreateKernel, QUERY(cl_program, clGetKernelInfo, carry, CL_KERNEL_PROGRAM), "carry");
    cl_mem data = empty_buffer(BYTES);
    cl_event events[KEPT] = {0};
    for (cl_uint round = 0; round < ROUNDS; round++) {
        cl_event *event = &events[round % KEPT];
        SET_ARG(kernel, 0, data);
        for (int i = 0; i < 25; i++)
            SET_ARG(kernel, 1, round);
        if (*event) {
            OK(clWaitForEvents(1, event));
            OK(clReleaseEvent(*event));
        }
        if (round == ROUNDS / 2) {
            REQUIRE(clEnqueueNDRangeKernel(own, kernel, 0, NULL, NULL, NULL, 0, NULL, event) != CL_SUCCESS);
            data = empty_buffer(BYTES);
        }
        OK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &(size_t){WORDS}, NULL, 0, NULL, event));
    }
    OK(clFinish(own));
    return unused;
}

int main(void) {
    start();
    cl_event first;
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &first));
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, loop, NULL));
    loop(NULL);
    pthread_join(other, NULL);
    if (is("old-event"))
        OK(clWaitForEvents(1, &first));
}
