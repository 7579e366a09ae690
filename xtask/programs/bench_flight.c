/* A paced pipeline for the flight recorder: `bench_flight WEIGHTS_MIB STATE_MIB PERIOD_MS STEPS`.
 *
 * Each step uploads a new frame into a new buffer, launches a new kernel object on that, the weights and
 * the state, and reads a result. It prints when it began and how long it took, in nanoseconds. */
#include "common.h"

#include <stdint.h>
#include <time.h>

enum { FRAME = 256 << 10, ITEMS = 256 };

static const char SOURCE[] =
    "kernel void advance(global const uint *frame, global const uint *weights, global uint *state) {\n"
    "    size_t i = get_global_id(0);\n"
    "    state[i] = state[i] * 3 + frame[i * 256] + weights[i * 1024];\n"
    "}\n";

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static cl_mem noise(cl_context context, size_t size)
{
    static uint64_t x = 1;
    uint64_t *words = malloc(size);
    for (size_t i = 0; i < size / 8; i++)
        words[i] = x = x * 6364136223846793005u + 1442695040888963407u;
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, words, &status);
    CHECK(status);
    free(words);
    return buffer;
}

int main(int count, char **arguments)
{
    if (count != 5)
        return 2;
    struct session s = open_session(SOURCE);
    cl_mem weights = noise(s.context, atol(arguments[1]) << 20);
    cl_mem state = noise(s.context, atol(arguments[2]) << 20);
    int64_t period = atol(arguments[3]) * 1000000, start = now();
    for (long step = 0; step < atol(arguments[4]); step++) {
        int64_t due = start + step * period;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
        int64_t began = now();
        cl_int status;
        cl_uint result[ITEMS];
        cl_event done;
        cl_mem memories[] = {noise(s.context, FRAME), weights, state};
        cl_kernel kernel = clCreateKernel(s.program, "advance", &status);
        CHECK(status);
        for (cl_uint i = 0; i < 3; i++)
            CHECK(clSetKernelArg(kernel, i, sizeof(cl_mem), &memories[i]));
        CHECK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &(size_t){ITEMS}, NULL, 0, NULL, &done));
        CHECK(clEnqueueReadBuffer(s.queue, state, CL_TRUE, 0, sizeof result, result, 1, &done, NULL));
        CHECK(clReleaseEvent(done));
        CHECK(clReleaseKernel(kernel));
        CHECK(clReleaseMemObject(memories[0]));
        printf("%lld %lld\n", (long long)(began - start), (long long)(now() - began));
    }
    close_session(s);
}
