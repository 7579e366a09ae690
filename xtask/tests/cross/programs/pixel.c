/* With LIBRARY, a stand-in for a Pixel's OpenCL library. Without, a program that uses it. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const LAUNCH = "clEnqueueNDRangeKernel";

#ifdef LIBRARY
static int is_enabled;

static cl_int nothing(void) { return CL_INVALID_VALUE; }

static cl_int platforms(cl_uint room, cl_platform_id *list, cl_uint *count) {
    FILE *mark = fopen("enabled", "w");
    if (mark) fclose(mark);
    if (count) *count = 0;
    return CL_SUCCESS;
}

/* The last argument comes on the stack. */
static cl_int launch(void *queue, void *kernel, cl_uint dimensions, void *offset, size_t *size, void *local,
                     cl_uint waits, void *list, cl_event *event) {
    return dimensions == 2 && size[1] == 5 && event && *event == (cl_event)77 ? CL_INVALID_EVENT : CL_INVALID_VALUE;
}

void enableOpenCL(void) { is_enabled = 1; }

void *loadOpenCLPointer(const char *name) {
    if (!is_enabled) return NULL;
    if (!strcmp(name, LAUNCH)) return launch;
    if (!strcmp(name, "clGetPlatformIDs")) return platforms;
    return strcmp(name, "clCreateContext") ? NULL : nothing;
}
#else
int main(int count, char **words) {
    __typeof__(clEnqueueNDRangeKernel) *launch;
    if (count == 1) {
        void *library = dlopen("/vendor/lib64/libOpenCL-pixel.so", RTLD_NOW);
        ((void (*)(void))dlsym(library, "enableOpenCL"))();
        launch = ((void *(*)(const char *))dlsym(library, "loadOpenCLPointer"))(LAUNCH);
    } else {
#pragma weak clEnqueueNDRangeKernel
        launch = clEnqueueNDRangeKernel;
    }
    cl_event event = (cl_event)77;
    return launch(NULL, NULL, 2, NULL, (size_t[]){4, 5}, NULL, 0, NULL, &event) != CL_INVALID_EVENT;
}
#endif
