/* Draws, blits, dispatches and queries through OpenGL ES, with no window. */
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GLES3/gl31.h>
#include <stdio.h>

#define SIDE 64

static void attach(GLuint program, GLenum stage, const char *body) {
    const char *source[] = {"#version 310 es\nprecision mediump float;\n", body};
    GLuint shader = glCreateShader(stage);
    glShaderSource(shader, 2, source, NULL);
    glCompileShader(shader);
    glAttachShader(program, shader);
}

static GLuint target(void) {
    GLuint storage, framebuffer;
    glGenRenderbuffers(1, &storage);
    glBindRenderbuffer(GL_RENDERBUFFER, storage);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, SIDE, SIDE);
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, storage);
    return framebuffer;
}

int main(void) {
    EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    if (!eglInitialize(display, NULL, NULL)) return 3;
    const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE};
    EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version);
    if (!eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context)) return 3;
    puts((const char *)glGetString(GL_RENDERER));

    GLuint draw = glCreateProgram(), compute = glCreateProgram(), buffer, query, passed;
    attach(draw, GL_VERTEX_SHADER, "layout(location = 0) in vec4 at; void main() { gl_Position = at; }");
    attach(draw, GL_FRAGMENT_SHADER, "uniform vec4 tint; out vec4 color; void main() { color = tint; }");
    glLinkProgram(draw);
    attach(compute, GL_COMPUTE_SHADER,
           "layout(local_size_x = 2) in; layout(std430, binding = 0) buffer B { float v[]; };"
           "void main() { v[gl_GlobalInvocationID.x] *= 0.5; }");
    glLinkProgram(compute);

    GLuint second = target(), first = target();
    const float corners[] = {0, 0, 1, 0, 0, 1};
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_ARRAY_BUFFER, buffer);
    glBufferData(GL_ARRAY_BUFFER, sizeof corners, corners, GL_DYNAMIC_DRAW);
    glBindBufferBase(GL_SHADER_STORAGE_BUFFER, 0, buffer);
    glVertexAttribPointer(0, 2, GL_FLOAT, GL_FALSE, 0, NULL);
    glEnableVertexAttribArray(0);
    glViewport(0, 0, SIDE, SIDE);
    glGenQueries(1, &query);
    for (int frame = 0; frame < 3; frame++) {
        glUseProgram(compute);
        glDispatchCompute(3, 1, 1);
        glMemoryBarrier(GL_ALL_BARRIER_BITS);
        glUseProgram(draw);
        glUniform4f(glGetUniformLocation(draw, "tint"), frame / 4.f, 0, 0, 1);
        glClear(GL_COLOR_BUFFER_BIT);
        glBeginQuery(GL_ANY_SAMPLES_PASSED, query);
        glDrawArrays(GL_TRIANGLES, 0, 3);
        glEndQuery(GL_ANY_SAMPLES_PASSED);
        glFinish();
        glGetQueryObjectuiv(query, GL_QUERY_RESULT, &passed);
    }
    glBindFramebuffer(GL_READ_FRAMEBUFFER, first);
    glBindFramebuffer(GL_DRAW_FRAMEBUFFER, second);
    glBlitFramebuffer(0, 0, SIDE, SIDE, 0, 0, SIDE / 2, SIDE / 2, GL_COLOR_BUFFER_BIT, GL_LINEAR);
    EGLSync fence = eglCreateSync(display, EGL_SYNC_NATIVE_FENCE_ANDROID, NULL);
    eglClientWaitSync(display, fence, EGL_SYNC_FLUSH_COMMANDS_BIT, EGL_FOREVER);
    unsigned char pixel[4];
    glReadPixels(1, 1, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, pixel);

    GLenum error = glGetError();
    eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglDestroyContext(display, context);
    eglTerminate(display);
    return error != GL_NO_ERROR;
}
