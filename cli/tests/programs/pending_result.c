/* A non-blocking read or map (second argument), each way of learning that it is complete (first),
 * and memory that is spoilt the moment the program knows. It is the program's only result. */
#include "common.h"

static cl_uint model[WORDS], copy[WORDS], *result;
static int mapped;
static atomic_int taken;

static void take_result(void) {
    memcpy(copy, result, BYTES);
    memset(result, 0xee, BYTES);
    if (!mapped)
        revoke_pages(result, BYTES);
    taken = 1;
}

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *user) { take_result(); }

static void *wait_elsewhere(void *event) {
    OK(clWaitForEvents(1, (cl_event *)&event));
    take_result();
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    mapped = strcmp(argv[2], "map") == 0;
    start();
    cl_mem data = seeded_buffer(model, 1), other = empty_buffer(BYTES);
    cl_event gate = MAKE(clCreateUserEvent, context), done, later;
    run_on(queue, advance, data, 5, gate);
    advance_on_host(model, WORDS, 5);
    cl_event *wanted = is("finish") || is("blocking") || is("later") ? NULL : &done;
    if (mapped) {
        result = MAKE(clEnqueueMapBuffer, queue, data, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0,
                      BYTES, 0, NULL, wanted);
    } else {
        result = pages(BYTES);
        OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, result, 0, NULL, wanted));
    }
    if (is("callback"))
        OK(clSetEventCallback(done, CL_COMPLETE, on_complete, NULL));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFlush(queue));

    if (is("wait")) {
        OK(clWaitForEvents(1, &done));
    } else if (is("finish")) {
        OK(clFinish(queue));
    } else if (is("poll")) {
        poll_until_complete(done);
    } else if (is("callback")) {
        await_flag(&taken);
    } else if (is("thread")) {
        pthread_join(spawn(wait_elsewhere, done), NULL);
    } else if (is("blocking")) {
        cl_uint word;
        cl_mem small = buffer_of(model, 4);
        OK(clEnqueueReadBuffer(queue, small, CL_TRUE, 0, 4, &word, 0, NULL, NULL));
    } else if (is("later")) {
        OK(clEnqueueFillBuffer(queue, other, model, 4, 0, BYTES, 0, NULL, &later));
        OK(clWaitForEvents(1, &later));
    } else if (is("other-queue")) {
        cl_command_queue second = MAKE(clCreateCommandQueue, context, device, 0);
        OK(clEnqueueMarkerWithWaitList(second, 1, &done, NULL));
        OK(clFinish(second));
    } else {
        UNKNOWN_VARIANT();
    }
    if (!taken)
        take_result();
    verify("result", copy, model, BYTES);
    if (mapped)
        OK(clEnqueueUnmapMemObject(queue, data, result, 0, NULL, NULL));
    OK(clFinish(queue));
}
