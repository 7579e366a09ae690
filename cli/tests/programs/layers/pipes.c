/* The host's side of pipes. A pipe is a buffer, which kernels take as a global pointer. */
#include "layer.h"

static cl_mem last_pipe;
static cl_uint last_packet_size, last_packets;

static cl_mem create_pipe(cl_context context, cl_mem_flags flags, cl_uint packet_size,
                          cl_uint packets, const cl_pipe_properties *properties, cl_int *status) {
    last_packet_size = packet_size;
    last_packets = packets;
    return last_pipe = next.clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_HOST_NO_ACCESS,
                                           (size_t)packet_size * packets, NULL, status);
}

static cl_int pipe_info(cl_mem pipe, cl_pipe_info name, size_t room, void *out, size_t *used) {
    if (pipe != last_pipe)
        return CL_INVALID_MEM_OBJECT;
    if (name != CL_PIPE_PACKET_SIZE && name != CL_PIPE_MAX_PACKETS)
        return CL_INVALID_VALUE;
    return ANSWER(cl_uint, name == CL_PIPE_PACKET_SIZE ? last_packet_size : last_packets);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *used) {
    switch (name) {
    case CL_DEVICE_PIPE_SUPPORT:
        return ANSWER(cl_bool, CL_TRUE);
    case CL_DEVICE_MAX_PIPE_ARGS:
    case CL_DEVICE_PIPE_MAX_ACTIVE_RESERVATIONS:
    case CL_DEVICE_PIPE_MAX_PACKET_SIZE:
        return ANSWER(cl_uint, 1024);
    default:
        return next.clGetDeviceInfo(device, name, room, out, used);
    }
}

static void install(void) {
    table.clCreatePipe = create_pipe;
    table.clGetPipeInfo = pipe_info;
    table.clGetDeviceInfo = device_info;
}
