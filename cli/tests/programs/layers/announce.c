/* A user's own layer, which announces each launch on standard error. */
#include "layer.h"

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, cl_uint count,
                     const cl_event *waits, cl_event *event) {
    fputs("the layer saw a launch\n", stderr);
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count,
                                       waits, event);
}

static void install(void) { table.clEnqueueNDRangeKernel = launch; }
