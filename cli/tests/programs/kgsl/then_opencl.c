/* Submits to KGSL itself after it has asked OpenCL for a device. With an argument, it gives OpenCL a
 * command between its two submissions. */
#include "like_opencl.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return 1;
    cl_command_queue queue = clCreateCommandQueue(clCreateContext(NULL, 1, &device, NULL, NULL, NULL), device, 0, NULL);
    start_driver();
    launch(0);
    if (argc > 1 && clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL))
        return 1;
    launch(1);
}
