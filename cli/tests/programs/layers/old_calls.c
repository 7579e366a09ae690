/* The two calls of OpenCL 1.0 in which PoCL crashes. */
#include "layer.h"

static cl_int wait_for_events(cl_command_queue queue, cl_uint count, const cl_event *events) {
    return next.clEnqueueBarrierWithWaitList(queue, count, events, NULL);
}

/* Allows only what changes nothing. */
static cl_int set_queue_property(cl_command_queue queue, cl_command_queue_properties properties,
                                 cl_bool enable, cl_command_queue_properties *old) {
    cl_command_queue_properties now;
    cl_int status = next.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof now, &now, NULL);
    if (status != CL_SUCCESS)
        return status;
    if (old)
        *old = now;
    return (now & properties) == (enable ? properties : 0) ? CL_SUCCESS
                                                           : CL_INVALID_QUEUE_PROPERTIES;
}

static void install(void) {
    table.clEnqueueWaitForEvents = wait_for_events;
    table.clSetCommandQueueProperty = set_queue_property;
}
