/* The calls of OpenCL 1.0 and 1.1 that later versions dropped. With "all", also the two that PoCL
 * lacks. */
#include "common.h"

int main(void) {
    find_device();
    open_context();
    NEED_IMAGES();
    cl_kernel task = kernel_from(FAULT_PRELUDE "kernel void task(global uint *data) {\n"
                                               "    data[63] += data[0] + FAULT;\n"
                                               "}\n",
                                 "task");
    cl_uint model[WORDS];
    pattern(model, WORDS, 1);
    cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
    cl_mem flat = MAKE(clCreateImage2D, context, flags, RGBA8, 8, 4, 0, model);
    cl_mem solid = MAKE(clCreateImage3D, context, flags, RGBA8, 4, 4, 2, 0, 0, model + 32);
    cl_mem data = empty_buffer(BYTES);
    const size_t *origin = XYZ(0, 0, 0);
    OK(clEnqueueCopyImageToBuffer(queue, flat, data, origin, XYZ(8, 4, 1), 0, 0, NULL, NULL));
    OK(clEnqueueCopyImageToBuffer(queue, solid, data, origin, XYZ(4, 4, 2), 128, 0, NULL, NULL));
    OK(clEnqueueBarrier(queue));
    SET_ARG(task, 0, data);
    OK(clEnqueueTask(queue, task, 0, NULL, NULL));
    model[63] += model[0];
    cl_event marker;
    OK(clEnqueueMarker(queue, &marker));
    if (is("all")) {
        cl_command_queue_properties old = 99;
        OK(clSetCommandQueueProperty(queue, CL_QUEUE_PROFILING_ENABLE, CL_FALSE, &old));
        REQUIRE(old == 0);
        OK(clEnqueueWaitForEvents(queue, 1, &marker));
    }
    OK(clWaitForEvents(1, &marker));
    verify_buffer("task", data, model, BYTES);
    OK(clUnloadCompiler());
}
