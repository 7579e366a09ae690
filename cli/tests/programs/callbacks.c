/* Callbacks that call OpenCL. In each variant the work that counts is done from inside one. */
#include "common.h"

static cl_uint model[WORDS];
static cl_mem data;
static atomic_int called;

static void CL_CALLBACK on_built(cl_program built, void *user) {
    REQUIRE(user == &called);
    advance = MAKE(clCreateKernel, built, "advance");
    called++;
}

static void launch_from_callback(void *user) {
    REQUIRE(user == &called);
    run(advance, data, 5, model);
    OK(clFlush(queue));
    called++;
}

static void CL_CALLBACK on_event(cl_event event, cl_int status, void *user) {
    OK(status);
    OK(QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS));
    launch_from_callback(user);
}

static void CL_CALLBACK on_buffer_gone(cl_mem gone, void *user) { launch_from_callback(user); }

static void CL_CALLBACK on_context_gone(cl_context gone, void *user) { launch_from_callback(user); }

static void CL_CALLBACK open_gate(cl_event event, cl_int status, void *gate) {
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    called++;
}

static void CL_CALLBACK on_error(const char *text, const void *info, size_t size, void *user) {}

int main(void) {
    start();
    data = seeded_buffer(model, 1);
    cl_command_queue side = MAKE(clCreateCommandQueue, context, device, 0);
    cl_event gate = MAKE(clCreateUserEvent, context), filled;
    OK(clEnqueueFillBuffer(side, empty_buffer(BYTES), model, 4, 0, BYTES, 1, &gate, &filled));
    OK(clFlush(side));

    if (is("driver-thread")) {
        OK(clSetEventCallback(filled, CL_COMPLETE, on_event, &called));
    } else if (is("user-event")) {
        OK(clSetEventCallback(gate, CL_COMPLETE, on_event, &called));
    } else if (is("opens-gate")) {
        cl_event second = MAKE(clCreateUserEvent, context);
        run_on(queue, advance, data, 5, second);
        advance_on_host(model, WORDS, 5);
        OK(clSetEventCallback(filled, CL_COMPLETE, open_gate, second));
    }
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(side));

    if (is("already-complete")) {
        OK(clSetEventCallback(filled, CL_COMPLETE, on_event, &called));
    } else if (is("build")) {
        cl_program again = from_source(COMMON_SOURCE);
        OK(clBuildProgram(again, 1, &device, NULL, on_built, &called));
        await_flag(&called);
        run(advance, data, 5, model);
    } else if (is("buffer-destructor")) {
        cl_mem doomed = empty_buffer(BYTES);
        OK(clSetMemObjectDestructorCallback(doomed, on_buffer_gone, &called));
        OK(clReleaseMemObject(doomed));
    } else if (is("context-destructor")) {
        cl_context doomed = MAKE(clCreateContext, NULL, 1, &device, on_error, &called);
        OK(clSetContextDestructorCallback(doomed, on_context_gone, &called));
        OK(clReleaseContext(doomed));
    } else if (!is("driver-thread") && !is("user-event") && !is("opens-gate")) {
        UNKNOWN_VARIANT();
    }
    await_flag(&called);
    verify_buffer("called back", data, model, BYTES);
    REQUIRE(called == 1);
}
