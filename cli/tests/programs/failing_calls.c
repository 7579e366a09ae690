/* Calls that the driver refuses before it follows their pointers, most of which lead to an
 * unreadable page. Afterwards everything still works. */
#include "common.h"
#include <errno.h>

#define REFUSED(...)                                                                               \
    do {                                                                                           \
        cl_int refusal = (__VA_ARGS__);                                                            \
        if (refusal == CL_SUCCESS)                                                                 \
            FAIL("succeeded: %s", #__VA_ARGS__);                                                   \
        printf("line %d: %d\n", __LINE__, refusal);                                                \
    } while (0)
#define NOT_MADE(function, ...)                                                                    \
    do {                                                                                           \
        cl_int status = CL_SUCCESS;                                                                \
        REQUIRE(function(__VA_ARGS__, &status) == NULL);                                           \
        REFUSED(status);                                                                           \
    } while (0)

static const size_t huge = (size_t)1 << 60;
static cl_uint model[WORDS];
static cl_mem data;

static void null_pointers(void) {
    const size_t *zero = XYZ(0, 0, 0), *one = XYZ(4, 1, 1);
    REFUSED(clGetPlatformIDs(0, NULL, NULL));
    REFUSED(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, NULL, NULL));
    NOT_MADE(clCreateContext, NULL, 1, NULL, NULL, NULL);
    NOT_MADE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, BYTES, NULL);
    NOT_MADE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, NULL);
    NOT_MADE(clCreateSubBuffer, data, 0, CL_BUFFER_CREATE_TYPE_REGION, NULL);
    NOT_MADE(clCreateImage, context, 0, NULL, NULL, NULL);
    NOT_MADE(clCreateProgramWithSource, context, 1, (const char *[]){NULL}, NULL);
    NOT_MADE(clCreateProgramWithBinary, context, 1, &device, NULL, NULL, NULL);
    NOT_MADE(clCreateKernel, program, NULL);
    REFUSED(clSetKernelArg(advance, 1, 4, NULL));
    REFUSED(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, NULL, 0, NULL, NULL));
    REFUSED(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, NULL, 0, NULL, NULL));
    REFUSED(clEnqueueReadBufferRect(queue, data, CL_TRUE, zero, zero, NULL, 0, 0, 0, 0, model, 0,
                                    NULL, NULL));
    REFUSED(clEnqueueWriteBufferRect(queue, data, CL_TRUE, zero, zero, one, 0, 0, 0, 0, NULL, 0,
                                     NULL, NULL));
    REFUSED(clEnqueueFillBuffer(queue, data, NULL, 4, 0, BYTES, 0, NULL, NULL));
    REFUSED(clEnqueueUnmapMemObject(queue, data, NULL, 0, NULL, NULL));
    REFUSED(clWaitForEvents(1, NULL));
}

static void null_handles(void) {
    void *unreadable = fenced(0);
    REFUSED(clEnqueueWriteBuffer(NULL, data, CL_TRUE, 0, BYTES, unreadable, 0, NULL, NULL));
    REFUSED(clEnqueueWriteBuffer(queue, NULL, CL_FALSE, 0, BYTES, unreadable, 0, NULL, NULL));
    NOT_MADE(clCreateBuffer, NULL, CL_MEM_COPY_HOST_PTR, BYTES, unreadable);
    NOT_MADE(clCreateKernel, NULL, unreadable);
    REFUSED(clSetKernelArg(NULL, 0, 8, unreadable));
    REFUSED(clEnqueueNDRangeKernel(NULL, advance, 1, NULL, unreadable, NULL, 0, NULL, NULL));
    REFUSED(clBuildProgram(NULL, 0, NULL, NULL, NULL, NULL));
    REFUSED(clReleaseMemObject(NULL));
    REFUSED(clRetainEvent(NULL));
    REFUSED(clFinish(NULL));
}

static void absurd_sizes(void) {
    const size_t *zero = XYZ(0, 0, 0);
    void *small = fenced(16);
    NOT_MADE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, huge, small);
    NOT_MADE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, huge, small);
    NOT_MADE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, 0, small);
    NOT_MADE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR, BYTES, small);
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, 1 << 30, 1 << 30};
    NOT_MADE(clCreateImage, context, CL_MEM_COPY_HOST_PTR, RGBA8, &desc, small);
    NOT_MADE(clEnqueueMapBuffer, queue, data, CL_TRUE, CL_MAP_WRITE, 0, huge, 0, NULL, NULL);
    REFUSED(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, huge, small, 0, NULL, NULL));
    REFUSED(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES + 1, small, 0, NULL, NULL));
    REFUSED(clEnqueueWriteBuffer(queue, data, CL_FALSE, BYTES, 64, small, 0, NULL, NULL));
    REFUSED(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, huge, small, 0, NULL, NULL));
    REFUSED(clEnqueueWriteBufferRect(queue, data, CL_TRUE, zero, zero, XYZ(1 << 20, 1 << 20, 4), 0,
                                     0, 0, 0, small, 0, NULL, NULL));
    REFUSED(clEnqueueFillBuffer(queue, data, small, 1 << 20, 0, BYTES, 0, NULL, NULL));
    REFUSED(clSetKernelArg(advance, 0, huge, small));
    REFUSED(clSetKernelArg(advance, 1, 4096, small));
    REFUSED(clGetDeviceInfo(device, CL_DEVICE_NAME, 1, fenced(1), NULL));
    REFUSED(clGetDeviceInfo(device, 0x7777, huge, small, NULL));
}

/* The driver takes this pointer on trust, and nothing ever uses the part that is not there. */
static void unreadable_host_pointer(void) {
    OK(clReleaseMemObject(MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 8192, fenced(4096))));
}

static void bad_counts(void) {
    size_t *sizes = fenced(3 * sizeof(size_t));
    sizes[0] = sizes[1] = sizes[2] = 1;
    void *unreadable = fenced(0);
    cl_event untouched = (cl_event)0x1234;
    REFUSED(clEnqueueNDRangeKernel(queue, advance, 1, NULL, sizes, NULL, 0, NULL, &untouched));
    REQUIRE(untouched == (cl_event)0x1234);
    SET_ARG(advance, 0, data);
    SET_ARG(advance, 1, 1u);
    REFUSED(clSetKernelArg(advance, 99, 8, unreadable));
    REFUSED(clEnqueueNDRangeKernel(queue, advance, 0, NULL, unreadable, NULL, 0, NULL, NULL));
    REFUSED(clEnqueueNDRangeKernel(queue, advance, 99, sizes, sizes, sizes, 0, NULL, NULL));
    REFUSED(clEnqueueMarkerWithWaitList(queue, ~0u, NULL, NULL));
    REFUSED(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, unreadable, 3, NULL, NULL));
    REFUSED(clEnqueueMarkerWithWaitList(queue, 0, unreadable, NULL));
    REFUSED(clEnqueueMigrateMemObjects(queue, 0, unreadable, 0, 0, NULL, NULL));
    REFUSED(clWaitForEvents(0, unreadable));
    NOT_MADE(clCreateProgramWithSource, context, 0, unreadable, unreadable);
    REFUSED(clCreateKernelsInProgram(program, 1, fenced(sizeof(cl_kernel)), NULL));
}

static void bad_programs(void) {
    cl_program broken = from_source("kernel void broken(void) { no_such_name; }");
    REFUSED(clBuildProgram(broken, 0, NULL, NULL, NULL, NULL));
    NOT_MADE(clCreateKernel, broken, "broken");
    NOT_MADE(clCreateKernel, program, "no_such_kernel");
    REFUSED(clBuildProgram(from_source(COMMON_SOURCE), 0, NULL, "--no-such-option", NULL, NULL));
    /* Nor may recording disturb errno. */
    errno = EDOM;
    REFUSED(({
        cl_int status = clSetKernelArg(advance, 99, 4, model);
        REQUIRE(errno == EDOM);
        status;
    }));
}

int main(void) {
    start();
    data = seeded_buffer(model, 1);
    if (is("null-pointers"))
        null_pointers();
    else if (is("null-handles"))
        null_handles();
    else if (is("absurd-sizes"))
        absurd_sizes();
    else if (is("host-pointer"))
        unreadable_host_pointer();
    else if (is("bad-counts"))
        bad_counts();
    else if (is("bad-programs"))
        bad_programs();
    else
        UNKNOWN_VARIANT();
    run(advance, data, 5, model);
    verify_buffer("afterwards", data, model, BYTES);
}
