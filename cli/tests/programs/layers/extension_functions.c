/* A driver with two more extension functions: one of Khronos's and one that nobody knows. */
#include "layer.h"

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     const cl_queue_properties *properties, cl_int *status) {
    return next.clCreateCommandQueueWithProperties(context, device, properties, status);
}

static double add_up(long a, long b, long c, long d, long e, long f, long g, long h, double i) {
    return a + b + c + d + e + f + g + h + i;
}

static void *own_function(const char *name) {
    if (strcmp(name, "clCreateCommandQueueWithPropertiesKHR") == 0)
        return create_queue;
    return strcmp(name, "clAddUpACME") == 0 ? add_up : NULL;
}

static void *address(const char *name) {
    return own_function(name) ?: next.clGetExtensionFunctionAddress(name);
}

static void *address_for_platform(cl_platform_id platform, const char *name) {
    return own_function(name) ?: next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *used) {
    return device_info_with("cl_khr_create_command_queue", device, name, room, out, used);
}

static void install(void) {
    table.clGetExtensionFunctionAddress = address;
    table.clGetExtensionFunctionAddressForPlatform = address_for_platform;
    table.clGetDeviceInfo = device_info;
}
