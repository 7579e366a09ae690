/* A program for `record --last`: `flight WORK STEPS END`. A step takes at least 2 ms, and rests on all
 * the steps before it. END is exit, abort, pause, hang, or poll, which hangs and asks about that. */
#include "common.h"

#include <sys/wait.h>

#define WEIGHTS (4 << 20)
#define FRAME (128 << 10)

static const char source[] = COMMON_SOURCE
    "kernel void weigh(global uint *data, global const uint *weights, global const uint *frame) {\n"
    "    size_t i = get_global_id(0);\n"
    "    data[i] += weights[data[i] % 1048576] + frame[i * 512];\n"
    "}\n"
    "kernel void spin(volatile global uint *flag) { while (!*flag) {} }\n";

static unsigned steps;
static cl_uint *weights;

static void fill(cl_uint *frame, cl_uint step) {
    for (cl_uint i = 0; i < FRAME / 4; i++)
        frame[i] = (step * 1000003u + i) * 2654435761u;
}

static void weigh_on_host(cl_uint *model, const cl_uint *frame) {
    for (size_t i = 0; i < WORDS; i++)
        model[i] += weights[model[i] % (WEIGHTS / 4)] + frame[i * 512];
}

static void check(cl_command_queue own, cl_mem data, const cl_uint *model) {
    cl_uint got[WORDS];
    OK(clEnqueueReadBuffer(own, data, CL_TRUE, 0, BYTES, got, 0, NULL, NULL));
    compare("the state", got, model, BYTES);
}

/* Makes and releases all that it can at each step. What lasts has lost its makers long before. */
static void *churn(void *unused) {
    cl_uint model[WORDS], *frame = malloc(FRAME);
    pattern(model, WORDS, 1);
    cl_command_queue own = MAKE(clCreateCommandQueue, context, device, 0);
    cl_mem whole = empty_buffer(4096), fixed = buffer_of(weights, WEIGHTS);
    cl_mem data = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION,
                       &(cl_buffer_region){2048, BYTES});
    OK(clEnqueueWriteBuffer(own, data, CL_TRUE, 0, BYTES, model, 0, NULL, NULL));
    OK(clReleaseMemObject(whole));
    cl_kernel weigh = MAKE(clCreateKernel, program, "weigh");
    SET_ARG(weigh, 0, data);
    SET_ARG(weigh, 1, fixed);
    for (cl_uint step = 0; step < steps; step++)
        OK(clRetainMemObject(data));
    for (cl_uint step = 0; step < steps; step++) {
        fill(frame, step);
        cl_mem input = buffer_of(frame, FRAME);
        cl_kernel fresh = MAKE(clCreateKernel, program, "advance");
        SET_ARG(weigh, 2, input);
        OK(clEnqueueNDRangeKernel(own, weigh, 1, NULL, XYZ(WORDS, 1, 1), NULL, 0, NULL, NULL));
        weigh_on_host(model, frame);
        OK(clReleaseEvent(run_on(own, fresh, data, step, NULL)));
        advance_on_host(model, WORDS, step);
        if (!is("unread"))
            check(own, data, model);
        OK(clReleaseProgram(from_source(source)));
        OK(clReleaseKernel(fresh));
        OK(clReleaseMemObject(input));
        OK(clReleaseMemObject(data));
        usleep(2000);
    }
    OK(clFinish(own));
    return unused;
}

/* Weights in the program's own memory, and frames through a map that stays open across launches. */
static void shared(void) {
    cl_uint model[WORDS], *own = pages(BYTES), *frame[2];
    pattern(own, WORDS, 1);
    memcpy(model, own, BYTES);
    cl_mem data = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, own), input[2];
    cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR;
    cl_kernel weigh = MAKE(clCreateKernel, program, "weigh");
    SET_ARG(weigh, 0, data);
    SET_ARG(weigh, 1, MAKE(clCreateBuffer, context, flags, WEIGHTS, weights));
    for (int i = 0; i < 2; i++) {
        input[i] = empty_buffer(FRAME);
        frame[i] = MAKE(clEnqueueMapBuffer, queue, input[i], CL_TRUE, CL_MAP_WRITE, 0, FRAME, 0, NULL, NULL);
    }
    for (cl_uint step = 0, i = 0; step < steps; step++, i ^= 1) {
        fill(frame[i], step);
        weigh_on_host(model, frame[i]);
        OK(clEnqueueUnmapMemObject(queue, input[i], frame[i], 0, NULL, NULL));
        SET_ARG(weigh, 2, input[i]);
        launch(weigh, WORDS);
        run(advance, data, step, model);
        frame[i] = MAKE(clEnqueueMapBuffer, queue, input[i], CL_TRUE, CL_MAP_WRITE, 0, FRAME, 0, NULL, NULL);
        check(queue, data, model);
        usleep(2000);
    }
}

static void CL_CALLBACK open_gate(cl_event event, cl_int status, void *gate) {
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clReleaseEvent(gate));
}

/* The second launch of each step waits for a callback of the first, which waits for the program. */
static void gates(void) {
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    cl_command_queue other = MAKE(clCreateCommandQueue, context, device, 0);
    for (cl_uint step = 0; step < steps; step++) {
        cl_event first = MAKE(clCreateUserEvent, context), second = MAKE(clCreateUserEvent, context);
        cl_event done = run_on(other, carry, data, step, first);
        OK(clReleaseEvent(run_on(queue, advance, data, 1, second)));
        OK(clSetEventCallback(done, CL_COMPLETE, open_gate, second));
        OK(clSetUserEventStatus(first, CL_COMPLETE));
        OK(clFlush(other));
        advance_on_host(model, WORDS, step);
        advance_on_host(model, WORDS, 1);
        check(queue, data, model);
        OK(clReleaseEvent(first));
        OK(clReleaseEvent(done));
        usleep(2000);
    }
}

/* Has the program from its binary alone, as tinygrad does. */
static void reload(void) {
    size_t size = QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    const unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    OK(clReleaseProgram(program));
    program = build(MAKE(clCreateProgramWithBinary, context, 1, &device, &size, &binary, NULL), NULL);
}

int main(int count, char **arguments) {
    REQUIRE(count == 4);
    const char *end = arguments[3];
    steps = atoi(arguments[2]);
    pid_t child = is("processes") ? fork() : -1;
    noise(weights = pages(WEIGHTS), WEIGHTS, 1);
    find_device();
    open_context();
    program = build(from_source(source), NULL);
    if (is("binary"))
        reload();
    advance = MAKE(clCreateKernel, program, "advance");
    carry = MAKE(clCreateKernel, program, "carry");
    if (is("shared")) {
        shared();
    } else if (is("gates")) {
        gates();
    } else if (is("threads")) {
        pthread_t other = spawn(churn, NULL);
        churn(NULL);
        pthread_join(other, NULL);
    } else {
        churn(NULL);
    }
    int status = 0;
    REQUIRE(child <= 0 || (waitpid(child, &status, 0) == child && status == 0));
    if (!strcmp(end, "hang") || !strcmp(end, "poll")) {
        cl_kernel spin = MAKE(clCreateKernel, program, "spin");
        cl_event never;
        SET_ARG(spin, 0, buffer_of(&(cl_uint){0}, 4));
        OK(clEnqueueNDRangeKernel(queue, spin, 1, NULL, XYZ(1, 1, 1), NULL, 0, NULL, &never));
        OK(clFlush(queue));
        for (int i = 0; i < 100000 && !strcmp(end, "poll"); i++)
            QUERY(cl_int, clGetEventInfo, never, CL_EVENT_COMMAND_EXECUTION_STATUS);
        fprintf(stderr, "paused %d.\n", getpid());
        clFinish(queue);
    } else if (!strcmp(end, "abort")) {
        abort();
    } else if (!strcmp(end, "pause")) {
        pause_for_test();
        churn(NULL);
    }
}
