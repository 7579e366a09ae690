/* Programs, kernels and their arguments. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

cl_program from_source(const char *path) {
    size_t size;
    cl_int status;
    char *text = read_file(path, &size);
    cl_program program = clCreateProgramWithSource(context, 1, (const char *[]){text}, &size, &status);
    require(status, path);
    free(text);
    return program;
}

cl_program from_binary(const char *path) {
    size_t size;
    cl_int status;
    char driver[256] = "", *bytes = read_file(path, &size);
    const unsigned char *binary = (const unsigned char *)bytes;
    /* Another driver's binary may crash this one. */
    clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof driver - 1, driver, NULL);
    if (strcmp(driver, tape.device[2]))
        give_up("%s is a binary for the driver in device.json, and its source was not recorded", path);
    cl_program program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status);
    require(status, path);
    free(bytes);
    return program;
}

#if NEEDS_IL
cl_program from_il(const char *path) {
    size_t size;
    cl_int status;
    char *bytes = read_file(path, &size);
    cl_program program = clCreateProgramWithIL(context, bytes, size, &status);
    require(status, path);
    free(bytes);
    return program;
}
#endif

cl_program from_built_in(const char *names) {
    cl_int status;
    cl_program program = clCreateProgramWithBuiltInKernels(context, 1, &device, names, &status);
    require(status, "clCreateProgramWithBuiltInKernels");
    /* Some drivers want this build, and the others refuse it. */
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    return program;
}

static char *with_extra_options(const char *options) {
    size_t size = strlen(options) + strlen(extra_options) + 2;
    char *all = allocate(size);
    int replaces = *extra_options == '=';
    snprintf(all, size, "%s %s", replaces ? "" : options, extra_options + replaces);
    return all;
}

static void require_built(cl_int status, cl_program program, const char *what) {
    size_t size = 0;
    if (status != CL_SUCCESS && program &&
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) == CL_SUCCESS) {
        char *log = allocate(size);
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
        fprintf(stderr, "%s\n", log);
        free(log);
    }
    require(status, what);
}

void build(cl_program program, const char *options) {
    char *all = with_extra_options(options);
    require_built(clBuildProgram(program, 1, &device, all, NULL, NULL), program, "clBuildProgram");
    free(all);
}

void compile(cl_program program, const char *options, cl_uint count, const cl_program *headers,
             const char **names) {
    char *all = with_extra_options(options);
    cl_int status = clCompileProgram(program, 1, &device, all, count, headers, names, NULL, NULL);
    require_built(status, program, "clCompileProgram");
    free(all);
}

cl_program link_parts(const char *options, cl_uint count, const cl_program *parts) {
    cl_int status;
    cl_program program = clLinkProgram(context, 1, &device, options, count, parts, NULL, NULL, &status);
    require_built(status, program, "clLinkProgram");
    return program;
}

int has_variables;

cl_kernel create_kernel(cl_program program, const char *name) {
    cl_int status;
    size_t size = 0;
    /* A driver from before OpenCL 2.0 refuses the question. */
    clGetProgramBuildInfo(program, device, 0x1185 /* CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE */, sizeof size, &size, NULL);
    has_variables |= size != 0;
    cl_kernel kernel = clCreateKernel(program, name, &status);
    require(status, "clCreateKernel");
    return kernel;
}

cl_sampler create_sampler(cl_bool normalized, cl_addressing_mode addressing, cl_filter_mode filter) {
    cl_int status;
    cl_sampler sampler = clCreateSampler(context, normalized, addressing, filter, &status);
    require(status, "clCreateSampler");
    return sampler;
}

void set_bytes(cl_kernel kernel, cl_uint index, const void *bytes, size_t size) {
    void *moved = memcpy(allocate(size), bytes, size);
    move_pointers(moved, size, 0, 1);
    CHECK(clSetKernelArg(kernel, index, size, moved));
    free(moved);
}
