/* A libOpenCL.so.1 that makes any driver go wrong, under any loader. It depends on the real loader,
 * in which dlsym finds every function that is not here. TEST_FAULT says how:
 *   define  builds with -DFAULT=1
 *   skip    leaves out each launch's last work-item, for kernels that have no source
 *   status  fails clFlush */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static int fault_is(const char *name) {
    const char *fault = getenv("TEST_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static const char *with_fault(const char *options) {
    char *longer;
    if (!fault_is("define") || asprintf(&longer, "%s -DFAULT=1", options ? options : "") < 0)
        return options;
    return longer;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                      void *user) {
    return REAL(clBuildProgram)(program, count, devices, with_fault(options), notify, user);
}

cl_int clCompileProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                        const char *options, cl_uint header_count, const cl_program *headers,
                        const char **names, void(CL_CALLBACK *notify)(cl_program, void *),
                        void *user) {
    return REAL(clCompileProgram)(program, count, devices, with_fault(options), header_count,
                                  headers, names, notify, user);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint count, const cl_event *waits, cl_event *event) {
    size_t fewer;
    if (fault_is("skip") && dimensions == 1) {
        fewer = *global - 1;
        global = &fewer;
    }
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, count,
                                        waits, event);
}

cl_int clFlush(cl_command_queue queue) {
    return fault_is("status") ? CL_OUT_OF_RESOURCES : REAL(clFlush)(queue);
}
