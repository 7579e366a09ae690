/* Times its own launches with events, and prints each time in nanoseconds. */
#include "common.h"

int main(void) {
    start();
    queue = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_PROFILING_ENABLE);
    cl_kernel spin = kernel_from("kernel void spin(global uint *data, uint rounds) {\n"
                                 "    uint x = data[get_global_id(0)];\n"
                                 "    for (uint i = 0; i < rounds; i++) x = (x ^ x >> 7) * 2654435761u + i;\n"
                                 "    data[get_global_id(0)] = x;\n"
                                 "}\n",
                                 "spin");
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    for (int index = 0; index < 9; index++) {
        cl_event event = run_on(queue, spin, data, device_number(CL_DEVICE_TYPE) == CL_DEVICE_TYPE_GPU ? 2000000 : 200000, NULL);
        OK(clWaitForEvents(1, &event));
        cl_ulong from = QUERY(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
        cl_ulong to = QUERY(cl_ulong, clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END);
        printf("%lu\n", (unsigned long)(to - from));
        OK(clReleaseEvent(event));
    }
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, model, 0, NULL, NULL));
}
