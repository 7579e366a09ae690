/* cl_khr_image2d_from_buffer over a zero-copy driver: the image uses the buffer's memory as its
 * host pointer. */
#include "layer.h"

static cl_mem last_image, last_buffer;

static void *storage_of(cl_context context, cl_mem buffer) {
    cl_device_id device;
    next.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
    cl_command_queue queue = next.clCreateCommandQueue(context, device, 0, NULL);
    void *storage =
        next.clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 1, 0, NULL, NULL, NULL);
    next.clEnqueueUnmapMemObject(queue, buffer, storage, 0, NULL, NULL);
    next.clFinish(queue);
    next.clReleaseCommandQueue(queue);
    return storage;
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *desc, void *host, cl_int *status) {
    if (!desc || desc->image_type != CL_MEM_OBJECT_IMAGE2D || !desc->buffer)
        return next.clCreateImage(context, flags, format, desc, host, status);
    cl_image_desc plain = *desc;
    plain.buffer = NULL;
    next.clRetainMemObject(last_buffer = desc->buffer);
    return last_image = next.clCreateImage(context, flags | CL_MEM_USE_HOST_PTR, format, &plain,
                                           storage_of(context, last_buffer), status);
}

static cl_int memory_info(cl_mem object, cl_mem_info name, size_t room, void *out, size_t *used) {
    if (object == last_image && name == CL_MEM_ASSOCIATED_MEMOBJECT)
        return ANSWER(cl_mem, last_buffer);
    if (object == last_image && name == CL_MEM_HOST_PTR)
        return ANSWER(void *, NULL);
    if (object == last_image && name == CL_MEM_FLAGS)
        object = last_buffer;
    return next.clGetMemObjectInfo(object, name, room, out, used);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *used) {
    if (name == CL_DEVICE_IMAGE_PITCH_ALIGNMENT || name == CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT)
        return ANSWER(cl_uint, 16);
    return device_info_with("cl_khr_image2d_from_buffer", device, name, room, out, used);
}

static void install(void) {
    table.clCreateImage = create_image;
    table.clGetMemObjectInfo = memory_info;
    table.clGetDeviceInfo = device_info;
}
