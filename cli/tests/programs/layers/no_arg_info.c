/* A driver that never tells what a kernel's arguments are. */
#include "layer.h"

static cl_int arg_info(cl_kernel kernel, cl_uint index, cl_kernel_arg_info name, size_t room,
                       void *out, size_t *used) {
    return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
}

static void install(void) { table.clGetKernelArgInfo = arg_info; }
