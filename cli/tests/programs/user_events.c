/* Work behind a user event. */
#include "common.h"

static cl_event gate;

static void *open_gate_later(void *unused) {
    usleep(100 * 1000);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

/* Any wait that recording or replay adds before the gate opens never ends. */
static void same_thread(void) {
    cl_uint model[WORDS], got[WORDS], word = 11, *host = pages(BYTES);
    pattern(model, WORDS, 1);
    memcpy(host, model, BYTES);
    cl_mem data = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, host);
    run_on(queue, advance, data, 5, gate);
    advance_on_host(model, WORDS, 5);
    OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, 4, &word, 0, NULL, NULL));
    model[0] = word;
    run(carry, data, 6, model);
    OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, got, 0, NULL, NULL));
    void *view =
        MAKE(clEnqueueMapBuffer, queue, data, CL_FALSE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL);
    OK(clFlush(queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
    verify("read", got, model, BYTES);
    verify("mapped", view, model, BYTES);
}

/* The program fills a write's source after the enqueue, and only then lets the write run. */
static void late_source(void) {
    NEED_ZERO_COPY();
    cl_uint model[WORDS], source[WORDS] = {0};
    cl_mem data = empty_buffer(BYTES);
    OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, source, 1, &gate, NULL));
    pattern(model, WORDS, 1);
    memcpy(source, model, BYTES);
    run(advance, data, 5, model);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    verify_buffer("late", data, model, BYTES);
}

/* A gate that is never opened holds one queue up to the end. */
static void never_set(void) {
    cl_command_queue stuck = MAKE(clCreateCommandQueue, context, device, 0);
    static cl_uint never_read[WORDS];
    OK(clEnqueueReadBuffer(stuck, buffer_of(never_read, BYTES), CL_FALSE, 0, BYTES, never_read, 1,
                           &gate, NULL));
    round_trip(advance, 1);
    _exit(0);
}

static void blocked(void) {
    cl_uint model[WORDS], got[WORDS], *result = got;
    cl_mem data = seeded_buffer(model, 1);
    cl_event done = run_on(queue, advance, data, 5, gate);
    advance_on_host(model, WORDS, 5);
    pthread_t opener = spawn(open_gate_later, NULL);
    if (is("finish"))
        OK(clFinish(queue));
    else if (is("wait"))
        OK(clWaitForEvents(1, &done));
    else if (!is("read") && !is("map"))
        UNKNOWN_VARIANT();
    if (is("map"))
        result = MAKE(clEnqueueMapBuffer, queue, data, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL);
    else
        OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, got, 0, NULL, NULL));
    verify("gated", result, model, BYTES);
    pthread_join(opener, NULL);
}

int main(void) {
    start();
    gate = MAKE(clCreateUserEvent, context);
    if (is("same-thread"))
        same_thread();
    else if (is("late-source"))
        late_source();
    else if (is("never-set"))
        never_set();
    else
        blocked();
}
