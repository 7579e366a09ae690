/* A device with one built-in kernel. PoCL lists some too, but its packages lack their source. */
#include "layer.h"

static const char name_of_kernel[] = "add_bytes";

static cl_program create_program(cl_context context, cl_uint count, const cl_device_id *devices,
                                 const char *names, cl_int *status) {
    const char *source = "kernel void add_bytes(global char *a, global char *b, global char *sum) {\n"
                         "    size_t i = get_global_id(0);\n"
                         "    sum[i] = a[i] + b[i];\n"
                         "}\n";
    if (!count || !devices || !names || strcmp(names, name_of_kernel) != 0)
        return refuse(CL_INVALID_VALUE, status);
    return next.clCreateProgramWithSource(context, 1, &source, NULL, status);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *used) {
    if (name == CL_DEVICE_BUILT_IN_KERNELS)
        return answer(name_of_kernel, sizeof name_of_kernel, room, out, used);
    return next.clGetDeviceInfo(device, name, room, out, used);
}

static void install(void) {
    table.clCreateProgramWithBuiltInKernels = create_program;
    table.clGetDeviceInfo = device_info;
}
