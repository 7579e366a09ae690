/* Launches a kernel three times. The simulator runs no shader, so the result is not looked at.
 * With an argument, it also has the GPU read the buffer into small arrays. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    static int values[1024] __attribute__((aligned(4096))) = {1, 2, 3};
    const char *source = "kernel void twice(global int *v) { v[get_global_id(0)] *= 2; }";
    cl_platform_id platform;
    cl_device_id device;
    char name[256];
    if (clGetPlatformIDs(1, &platform, NULL)) return 3;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL)) return 3;
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
    puts(name);

    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    cl_int status = clBuildProgram(program, 1, &device, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "twice", NULL);
    status |= clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    for (int launch = 0; launch < 3; launch++) {
        status |= clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1024}, NULL, 0, NULL, NULL);
        /* The driver lends the GPU the whole pages of the heap and the stack that these are in. */
        int near[8], *far = malloc(40 + 24 * launch);
        if (count > 1) {
            status |= clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 32, near, 0, NULL, NULL);
            status |= clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 40, far, 0, NULL, NULL);
        }
        status |= clFinish(queue);
    }
    status |= clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return status != CL_SUCCESS;
}
