/* Fills, copies and migrations, ordered by markers and barriers, with the calls of OpenCL 2 and 3
 * for making queues and memory when the argument is "modern". */
#include "common.h"

int main(void) {
    REQUIRE(is("classic") || is("modern"));
    start();
    cl_uint model[WORDS];
    cl_mem first = seeded_buffer(model, 1), second;
    if (is("modern")) {
        const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
        queue = MAKE(clCreateCommandQueueWithProperties, context, device, properties);
        second = MAKE(clCreateBufferWithProperties, context, (cl_mem_properties[]){0}, 0, 2 * BYTES,
                      NULL);
        cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, 8, 8};
        cl_mem image = MAKE(clCreateImageWithProperties, context, NULL, CL_MEM_COPY_HOST_PTR, RGBA8,
                            &desc, model);
        first = empty_buffer(BYTES);
        OK(clEnqueueCopyImageToBuffer(queue, image, first, XYZ(0, 0, 0), XYZ(8, 8, 1), 0, 0, NULL,
                                      NULL));
    } else {
        queue = MAKE(clCreateCommandQueue, context, device, CL_QUEUE_PROFILING_ENABLE);
        second = empty_buffer(2 * BYTES);
    }

    /* A pattern may change as soon as the call returns. */
    cl_uint fill[32];
    for (size_t size = 1; size <= sizeof fill; size *= 2) {
        noise(fill, sizeof fill, size);
        OK(clEnqueueFillBuffer(queue, first, fill, size, size, size, 0, NULL, NULL));
        memcpy((char *)model + size, fill, size);
    }
    memset(fill, 0, sizeof fill);

    cl_event marker, barrier;
    OK(clEnqueueMigrateMemObjects(queue, 1, &second, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0,
                                  NULL, NULL));
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    cl_event done = run_on(queue, advance, first, 5, marker);
    advance_on_host(model, WORDS, 5);
    OK(clEnqueueBarrierWithWaitList(queue, 2, (cl_event[]){marker, done}, &barrier));
    OK(clEnqueueCopyBuffer(queue, first, second, 32, 100, BYTES - 32, 1, &barrier, NULL));
    OK(clEnqueueMigrateMemObjects(queue, 2, (cl_mem[]){first, second}, CL_MIGRATE_MEM_OBJECT_HOST, 0,
                                  NULL, NULL));
    cl_uint got[WORDS];
    OK(clEnqueueReadBuffer(queue, second, CL_TRUE, 100, BYTES - 32, got, 0, NULL, NULL));
    verify("moved", got, model + 8, BYTES - 32);
    REQUIRE(QUERY(cl_ulong, clGetEventProfilingInfo, done, CL_PROFILING_COMMAND_START) <=
            QUERY(cl_ulong, clGetEventProfilingInfo, done, CL_PROFILING_COMMAND_END));
}
