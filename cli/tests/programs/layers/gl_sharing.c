/* cl_khr_gl_sharing with pretend_gl.h: acquiring copies from GL and releasing copies back. */
#include "layer.h"
#include "pretend_gl.h"

static struct pretend_gl *gl;
static cl_mem shared;
static cl_gl_object_type shared_type;
static const size_t origin[3], region[3] = {GL_SIDE, GL_SIDE, 1};

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *),
                                 void *user, cl_int *status) {
    for (; properties && *properties; properties += 2)
        if (*properties == CL_GL_CONTEXT_KHR)
            gl = (struct pretend_gl *)properties[1];
    return next.clCreateContext(NULL, count, devices, notify, user, status);
}

static cl_mem share(cl_context context, cl_mem_flags flags, cl_gl_object_type type, cl_GLuint name,
                    cl_int *status) {
    if (!gl || name != 1)
        return refuse(gl ? CL_INVALID_GL_OBJECT : CL_INVALID_CONTEXT, status);
    shared_type = type;
    if (type == CL_GL_OBJECT_BUFFER)
        return shared = next.clCreateBuffer(context, flags, sizeof gl->pixels, NULL, status);
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, GL_SIDE, GL_SIDE};
    return shared = next.clCreateImage(context, flags, &format, &desc, NULL, status);
}

static cl_mem from_buffer(cl_context context, cl_mem_flags flags, cl_GLuint name, int *status) {
    return share(context, flags, CL_GL_OBJECT_BUFFER, name, status);
}

static cl_mem from_texture(cl_context context, cl_mem_flags flags, cl_GLenum target, cl_GLint level,
                           cl_GLuint name, cl_int *status) {
    return share(context, flags, CL_GL_OBJECT_TEXTURE2D, name, status);
}

static cl_mem from_renderbuffer(cl_context context, cl_mem_flags flags, cl_GLuint name,
                                cl_int *status) {
    return share(context, flags, CL_GL_OBJECT_RENDERBUFFER, name, status);
}

static cl_int object_info(cl_mem object, cl_gl_object_type *type, cl_GLuint *name) {
    if (object != shared)
        return CL_INVALID_GL_OBJECT;
    if (type)
        *type = shared_type;
    if (name)
        *name = 1;
    return CL_SUCCESS;
}

static cl_int acquire(cl_command_queue queue, cl_uint object_count, const cl_mem *objects,
                      cl_uint count, const cl_event *waits, cl_event *event) {
    if (object_count != 1 || *objects != shared)
        return CL_INVALID_GL_OBJECT;
    if (shared_type == CL_GL_OBJECT_BUFFER)
        return next.clEnqueueWriteBuffer(queue, shared, CL_FALSE, 0, sizeof gl->pixels, gl->pixels,
                                         count, waits, event);
    return next.clEnqueueWriteImage(queue, shared, CL_FALSE, origin, region, 0, 0, gl->pixels, count,
                                    waits, event);
}

static cl_int release(cl_command_queue queue, cl_uint object_count, const cl_mem *objects,
                      cl_uint count, const cl_event *waits, cl_event *event) {
    if (object_count != 1 || *objects != shared)
        return CL_INVALID_GL_OBJECT;
    if (shared_type == CL_GL_OBJECT_BUFFER)
        return next.clEnqueueReadBuffer(queue, shared, CL_FALSE, 0, sizeof gl->pixels, gl->pixels,
                                        count, waits, event);
    return next.clEnqueueReadImage(queue, shared, CL_FALSE, origin, region, 0, 0, gl->pixels, count,
                                   waits, event);
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t room, void *out,
                          size_t *used) {
    return device_info_with("cl_khr_gl_sharing", device, name, room, out, used);
}

static void install(void) {
    table.clCreateContext = create_context;
    table.clCreateFromGLBuffer = from_buffer;
    table.clCreateFromGLTexture = from_texture;
    table.clCreateFromGLRenderbuffer = from_renderbuffer;
    table.clGetGLObjectInfo = object_info;
    table.clEnqueueAcquireGLObjects = acquire;
    table.clEnqueueReleaseGLObjects = release;
    table.clGetDeviceInfo = device_info;
}
