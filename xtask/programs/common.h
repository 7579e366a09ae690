/* What the demo and the benchmark share: finding a device and building a kernel. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

/* The exit status that makes xtask install a driver. */
enum { NO_DEVICE = 3 };

#define CHECK(status) check((status), __FILE__, __LINE__)

static inline void check(cl_int status, const char *file, int line)
{
    if (status != CL_SUCCESS) {
        fprintf(stderr, "%s:%d: OpenCL error %d\n", file, line, status);
        exit(1);
    }
}

static inline cl_device_id first_device(void)
{
    enum { MAX_PLATFORMS = 16 };
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
        cl_device_id device;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS)
            return device;
    }
    fprintf(stderr, "there is no OpenCL device\n");
    exit(NO_DEVICE);
}

struct session {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
};

static inline struct session open_session(const char *source)
{
    struct session s;
    cl_int status;
    cl_device_id device = first_device();
    s.context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    s.queue = clCreateCommandQueue(s.context, device, 0, &status);
    CHECK(status);
    s.program = clCreateProgramWithSource(s.context, 1, &source, NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(s.program, 1, &device, NULL, NULL, NULL));
    return s;
}

static inline void close_session(struct session s)
{
    CHECK(clReleaseProgram(s.program));
    CHECK(clReleaseCommandQueue(s.queue));
    CHECK(clReleaseContext(s.context));
}
