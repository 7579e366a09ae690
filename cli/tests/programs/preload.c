/* A user's own LD_PRELOAD library, which announces each launch and passes it on. */
#include "common.h"
#include <dlfcn.h>

cl_int clEnqueueNDRangeKernel(cl_command_queue target, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint count, const cl_event *waits, cl_event *event) {
    __typeof__(clEnqueueNDRangeKernel) *next = dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel");
    puts("the preloaded library saw a launch");
    return next(target, kernel, dimensions, offset, global, local, count, waits, event);
}
