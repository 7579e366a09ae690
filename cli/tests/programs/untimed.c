/* Prints all that could tell it that its queues have profiling, which it does not ask for. */
#include "common.h"

static void examine(cl_command_queue own) {
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    cl_event event = run_on(own, advance, data, 1, NULL);
    OK(clEnqueueReadBuffer(own, data, CL_TRUE, 0, BYTES, model, 0, NULL, NULL));
    OK(clFinish(own));
    cl_ulong time = 7;
    size_t size = 7;
    cl_int status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, &size);
    printf("flags %lx, times %d %lu %zu,", (unsigned long)QUERY(cl_command_queue_properties, clGetCommandQueueInfo, own, CL_QUEUE_PROPERTIES),
           status, (unsigned long)time, size);
    cl_queue_properties list[8] = {9, 9, 9, 9};
    status = clGetCommandQueueInfo(own, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    printf(" list %d %zu %lx %lx %lx %lx\n", status, size, list[0], list[1], list[2], list[3]);
    OK(clReleaseEvent(event));
    OK(clReleaseCommandQueue(own));
}

int main(void) {
    start();
    examine(MAKE(clCreateCommandQueue, context, device, 0));
    examine(MAKE(clCreateCommandQueueWithProperties, context, device, NULL));
    examine(MAKE(clCreateCommandQueueWithProperties, context, device, (cl_queue_properties[]){CL_QUEUE_PROPERTIES, 0, 0}));
}
