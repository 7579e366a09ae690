/* Two frames, in each of which "GL" draws into a buffer, texture or renderbuffer and OpenCL works
 * on what it drew. */
#include "common.h"
#include "layers/pretend_gl.h"

int main(void) {
    static struct pretend_gl gl;
    find_device();
    NEED_EXTENSION("cl_khr_gl_sharing");
    const cl_context_properties properties[] = {CL_GL_CONTEXT_KHR,   (intptr_t)&gl,
                                                CL_GLX_DISPLAY_KHR,  0x1234,
                                                CL_CONTEXT_PLATFORM, (intptr_t)platform, 0};
    context = MAKE(clCreateContext, properties, 1, &device, NULL, NULL);
    queue = MAKE(clCreateCommandQueue, context, device, 0);
    build_common();

    cl_mem shared;
    if (is("buffer"))
        shared = MAKE(clCreateFromGLBuffer, context, CL_MEM_READ_WRITE, 1);
    else if (is("texture"))
        shared = MAKE(clCreateFromGLTexture, context, CL_MEM_READ_WRITE, GL_TEXTURE_2D, 0, 1);
    else if (is("renderbuffer"))
        shared = MAKE(clCreateFromGLRenderbuffer, context, CL_MEM_READ_WRITE, 1);
    else
        UNKNOWN_VARIANT();
    cl_gl_object_type type;
    cl_GLuint name;
    OK(clGetGLObjectInfo(shared, &type, &name));
    REQUIRE(name == 1);

    cl_mem data = is("buffer") ? shared : empty_buffer(BYTES);
    for (cl_uint frame = 1; frame <= 2; frame++) {
        cl_uint model[WORDS];
        cl_event acquired;
        pattern(gl.pixels, WORDS, frame);
        pattern(model, WORDS, frame);
        OK(clEnqueueAcquireGLObjects(queue, 1, &shared, 0, NULL, &acquired));
        if (data != shared)
            OK(clEnqueueCopyImageToBuffer(queue, shared, data, XYZ(0, 0, 0),
                                          XYZ(GL_SIDE, GL_SIDE, 1), 0, 0, NULL, NULL));
        run_on(queue, advance, data, 5, acquired);
        advance_on_host(model, WORDS, 5);
        verify_buffer("frame", data, model, BYTES);
        OK(clEnqueueReleaseGLObjects(queue, 1, &shared, 0, NULL, NULL));
        OK(clFinish(queue));
        if (data == shared)
            compare("what GL got back", gl.pixels, model, BYTES);
    }
    OK(clReleaseMemObject(shared));
}
