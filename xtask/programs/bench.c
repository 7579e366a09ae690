/* The benchmark's workloads.
 *
 *     bench MODE OPERATIONS    prints "result NANOSECONDS CALLS"
 *     bench device             prints the device's name and version
 *
 * NANOSECONDS is the time in the operations, added up over the calling threads. CALLS counts the
 * OpenCL calls in that time. Set-up and warm-up are in neither. */
#include "common.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

enum { MAX_THREADS = 2, UPLOAD_BYTES = 64 << 20, UPLOAD_WORDS = UPLOAD_BYTES / 8 };

static const char SOURCE[] = "kernel void empty(int value) {}\n";

struct result {
    uint64_t nanoseconds, calls;
};

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static cl_kernel new_kernel(struct session s)
{
    cl_int status, zero = 0;
    cl_kernel kernel = clCreateKernel(s.program, "empty", &status);
    CHECK(status);
    CHECK(clSetKernelArg(kernel, 0, sizeof zero, &zero));
    return kernel;
}

struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    struct session session;
    struct result result;
};

/* Each thread has its own kernel, and every value is new. */
static void *set_arguments(void *data)
{
    struct worker *worker = data;
    cl_kernel kernel = new_kernel(worker->session);
    uint64_t calls = worker->result.calls;
    pthread_barrier_wait(worker->start);
    uint64_t start = now();
    for (uint64_t i = 0; i < calls; i++) {
        cl_int value = (cl_int)i;
        CHECK(clSetKernelArg(kernel, 0, sizeof value, &value));
    }
    worker->result.nanoseconds = now() - start;
    CHECK(clReleaseKernel(kernel));
    return NULL;
}

static struct result set_arg(struct session s, uint64_t operations, unsigned threads)
{
    struct worker workers[MAX_THREADS];
    pthread_barrier_t start;
    CHECK(pthread_barrier_init(&start, NULL, threads));
    for (unsigned i = 0; i < threads; i++) {
        workers[i] = (struct worker){.start = &start, .session = s};
        workers[i].result.calls = (operations + i) / threads;
        CHECK(pthread_create(&workers[i].thread, NULL, set_arguments, &workers[i]));
    }
    struct result total = {0, operations};
    for (unsigned i = 0; i < threads; i++) {
        CHECK(pthread_join(workers[i].thread, NULL));
        total.nanoseconds += workers[i].result.nanoseconds;
    }
    return total;
}

static void launch_and_finish(struct session s, cl_kernel kernel)
{
    size_t items = 1;
    CHECK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL));
    CHECK(clFinish(s.queue));
}

static struct result launch(struct session s, uint64_t operations)
{
    cl_kernel kernel = new_kernel(s);
    launch_and_finish(s, kernel);
    uint64_t start = now();
    for (uint64_t i = 0; i < operations; i++)
        launch_and_finish(s, kernel);
    struct result result = {now() - start, 2 * operations};
    CHECK(clReleaseKernel(kernel));
    return result;
}

/* Xorshift: words that neither repeat nor compress. */
static void randomise(uint64_t *words, size_t count)
{
    static uint64_t saved = 0x9e3779b97f4a7c15;
    uint64_t state = saved;
    for (size_t i = 0; i < count; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        words[i] = state;
    }
    saved = state;
}

static struct result upload(struct session s, uint64_t operations, size_t changed_words)
{
    cl_int status;
    uint64_t *words = malloc(UPLOAD_BYTES);
    CHECK(words ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY);
    cl_mem buffer = clCreateBuffer(s.context, CL_MEM_READ_ONLY, UPLOAD_BYTES, NULL, &status);
    CHECK(status);
    randomise(words, UPLOAD_WORDS);
    CHECK(clEnqueueWriteBuffer(s.queue, buffer, CL_TRUE, 0, UPLOAD_BYTES, words, 0, NULL, NULL));

    struct result result = {0, operations};
    for (uint64_t i = 0; i < operations; i++) {
        randomise(words + i * 1000003 % (UPLOAD_WORDS - changed_words + 1), changed_words);
        uint64_t start = now();
        CHECK(clEnqueueWriteBuffer(s.queue, buffer, CL_TRUE, 0, UPLOAD_BYTES, words, 0, NULL, NULL));
        result.nanoseconds += now() - start;
    }
    CHECK(clReleaseMemObject(buffer));
    free(words);
    return result;
}

static void print_device(void)
{
    char name[1024], version[1024];
    cl_device_id device = first_device();
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    CHECK(clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version, version, NULL));
    printf("%s, driver %s\n", name, version);
}

static int usage(void)
{
    fprintf(stderr, "usage: bench set-arg|set-arg-threads|launch|upload-word|upload-new OPERATIONS\n"
                    "       bench device\n");
    return 2;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "device") == 0) {
        print_device();
        return 0;
    }
    if (argc != 3)
        return usage();

    const char *mode = argv[1];
    uint64_t operations = strtoull(argv[2], NULL, 10);
    struct session s = open_session(SOURCE);
    struct result result;
    if (strcmp(mode, "set-arg") == 0)
        result = set_arg(s, operations, 1);
    else if (strcmp(mode, "set-arg-threads") == 0)
        result = set_arg(s, operations, MAX_THREADS);
    else if (strcmp(mode, "launch") == 0)
        result = launch(s, operations);
    else if (strcmp(mode, "upload-word") == 0)
        result = upload(s, operations, 1);
    else if (strcmp(mode, "upload-new") == 0)
        result = upload(s, operations, UPLOAD_WORDS);
    else
        return usage();
    close_session(s);
    printf("result %llu %llu\n", (unsigned long long)result.nanoseconds,
           (unsigned long long)result.calls);
    return 0;
}
