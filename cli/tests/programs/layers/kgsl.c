/* A driver whose launches reach KGSL. */
#include "layer.h"

#include "../kgsl/like_opencl.h"

static cl_int enqueue(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                      const size_t *offset, const size_t *global, const size_t *local,
                      cl_uint count, const cl_event *waits, cl_event *event) {
    static u32 launches;
    if (!launches)
        start_driver();
    driver.data.cpu[INPUT] = global[0];
    launch(launches++);
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count,
                                       waits, event);
}

static void install(void) { table.clEnqueueNDRangeKernel = enqueue; }
