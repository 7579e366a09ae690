/* AMD's counter and thread-trace calls, as cl_profile_amd.h and cl_thread_trace_amd.h declare them.
 * Blocks 0 to 2 have two registers. Event E of block B counts work-items times (100 * B + E + 1).
 * Under the test's rocprofv3, it also lists each launch in the file that TEST_DISPATCHES names. */
#include "layer.h"

#define ENGINES 2

typedef struct {
    cl_ulong block, index, event, value;
} counter;

typedef struct {
    cl_uint parameters[11], sizes[ENGINES];
    cl_mem buffers[ENGINES];
    cl_ulong start;
} trace;

static cl_ulong items;

/* Creation checks nothing, so a bad index shows only as a failed event. */
static cl_int finished(cl_command_queue queue, cl_int status, cl_event *event) {
    cl_context context;
    next.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
    *event = next.clCreateUserEvent(context, NULL);
    return next.clSetUserEventStatus(*event, status);
}

static counter *clCreatePerfCounterAMD(cl_device_id device, const cl_ulong *properties, cl_int *status) {
    counter *made = calloc(1, sizeof *made);
    for (; *properties; properties += 2)
        *(*properties == 3 ? &made->block : *properties == 4 ? &made->index : &made->event) = properties[1];
    *status = CL_SUCCESS;
    return made;
}

static cl_int clEnqueueBeginPerfCounterAMD(cl_command_queue queue, cl_uint count, counter **list, cl_uint waits,
                                           const cl_event *wait_list, cl_event *event) {
    unsigned taken = 0;
    for (cl_uint i = 0; i < count; i++) {
        unsigned own = 1u << (list[i]->block * 2 + list[i]->index) % 32;
        if (list[i]->block > 2 || list[i]->index > 1 || taken & own)
            return finished(queue, CL_INVALID_OPERATION, event);
        taken |= own, list[i]->value = items;
    }
    return finished(queue, CL_COMPLETE, event);
}

static cl_int clEnqueueEndPerfCounterAMD(cl_command_queue queue, cl_uint count, counter **list, cl_uint waits,
                                         const cl_event *wait_list, cl_event *event) {
    for (cl_uint i = 0; i < count; i++)
        list[i]->value = (items - list[i]->value) * (100 * list[i]->block + list[i]->event + 1);
    return finished(queue, CL_COMPLETE, event);
}

static cl_int clGetPerfCounterInfoAMD(counter *it, cl_uint name, size_t room, void *out, size_t *used) {
    return name == 2 ? ANSWER(cl_ulong, it->value) : CL_INVALID_VALUE;
}

static cl_int release(void *object) {
    free(object);
    return object ? CL_SUCCESS : CL_INVALID_OPERATION;
}

static trace *clCreateThreadTraceAMD(cl_device_id device, cl_int *status) {
    *status = CL_SUCCESS;
    return calloc(1, sizeof(trace));
}

static cl_int clSetThreadTraceParamAMD(trace *it, cl_uint name, cl_uint value) {
    return name < 11 ? it->parameters[name] = value, CL_SUCCESS : CL_INVALID_VALUE;
}

static cl_int clGetThreadTraceInfoAMD(trace *it, cl_uint name, size_t room, void *out, size_t *used) {
    return name == 0 ? ANSWER(size_t, ENGINES) : name == 2 ? answer(it->sizes, sizeof it->sizes, room, out, used) : CL_SUCCESS;
}

static cl_int clEnqueueBindThreadTraceBufferAMD(cl_command_queue queue, trace *it, cl_mem *buffers, cl_uint count,
                                                cl_uint size, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    if (count != ENGINES)
        return CL_INVALID_OPERATION;
    memcpy(it->buffers, buffers, sizeof it->buffers);
    return finished(queue, CL_COMPLETE, event);
}

static cl_int clEnqueueThreadTraceCommandAMD(cl_command_queue queue, trace *it, int command, cl_uint waits,
                                             const cl_event *wait_list, cl_event *event) {
    for (int engine = 0; command == 1 && engine < ENGINES; engine++) {
        char text[99];
        it->sizes[engine] = sprintf(text, "engine %d, %lu items, tokens %x, simds %x", engine, items - it->start,
                                    it->parameters[0], it->parameters[4]);
        next.clEnqueueWriteBuffer(queue, it->buffers[engine], CL_TRUE, 0, it->sizes[engine], text, 0, NULL, NULL);
    }
    it->start = items;
    return finished(queue, CL_COMPLETE, event);
}

static void *address(cl_platform_id platform, const char *name) {
#define OFFER(function) !strcmp(name, #function) ? (void *)function
    return OFFER(clCreatePerfCounterAMD)
         : OFFER(clEnqueueBeginPerfCounterAMD)
         : OFFER(clEnqueueEndPerfCounterAMD)
         : OFFER(clGetPerfCounterInfoAMD)
         : OFFER(clCreateThreadTraceAMD)
         : OFFER(clSetThreadTraceParamAMD)
         : OFFER(clGetThreadTraceInfoAMD)
         : OFFER(clEnqueueBindThreadTraceBufferAMD)
         : OFFER(clEnqueueThreadTraceCommandAMD)
         : !strcmp(name, "clReleasePerfCounterAMD") || !strcmp(name, "clReleaseThreadTraceAMD") ? (void *)release
         : next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global,
                     const size_t *local, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    /* Like the real tool's, its output is written only by a process that exits in the usual way. */
    static FILE *list;
    char name[99];
    items += global[0];
    if (getenv("TEST_DISPATCHES") && !next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL))
        fprintf(list = list ?: fopen(getenv("TEST_DISPATCHES"), "w"), "__amd_rocclr_fillBufferAligned 1\n%s.kd %zu\n", name, global[0]);
    return next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
}

static cl_int platform_info(cl_platform_id platform, cl_platform_info name, size_t room, void *out, size_t *used) {
    static const char own[] = "AMD Accelerated Parallel Processing";
    return name == CL_PLATFORM_NAME ? answer(own, sizeof own, room, out, used) : next.clGetPlatformInfo(platform, name, room, out, used);
}

static void install(void) {
    table.clGetExtensionFunctionAddressForPlatform = address;
    table.clEnqueueNDRangeKernel = launch;
    table.clGetPlatformInfo = platform_info;
}
