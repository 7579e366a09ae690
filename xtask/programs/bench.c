/* The benchmark's OpenCL workloads, and their floors: `bench MODE [DETAIL] OPERATIONS`.
 * `bench device` prints the device's name and version, and `bench context` only makes a context on it. */
#define _GNU_SOURCE
#include "common.h"
#include "result.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_THREADS = 8, UPLOAD_BYTES = 64 << 20, UPLOAD_WORDS = UPLOAD_BYTES / 8 };

enum { FRAME_BYTES = 6 << 20, WEIGHT_BYTES = 128 << 20 };

static const char SOURCE[] =
    "kernel void mark(int value, global int *to) { if (to) *to = value; }\n"
    "kernel void advance(global const int *from, global int *to) {\n"
    "    to[get_global_id(0)] = from[get_global_id(0)] + 1;\n"
    "}\n";

static cl_kernel new_kernel(struct session s, cl_mem buffer)
{
    cl_int status, zero = 0;
    cl_kernel kernel = clCreateKernel(s.program, "mark", &status);
    CHECK(status);
    CHECK(clSetKernelArg(kernel, 0, sizeof zero, &zero));
    CHECK(clSetKernelArg(kernel, 1, sizeof buffer, &buffer));
    return kernel;
}

static cl_mem new_buffer(struct session s, size_t size)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(s.context, CL_MEM_READ_WRITE, size, NULL, &status);
    CHECK(status);
    return buffer;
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
    cl_kernel kernel = new_kernel(worker->session, NULL);
    int64_t calls = worker->result.calls;
    pthread_barrier_wait(worker->start);
    int64_t start = now();
    for (int64_t i = 0; i < calls; i++) {
        cl_int value = (cl_int)i;
        CHECK(clSetKernelArg(kernel, 0, sizeof value, &value));
    }
    worker->result.nanoseconds = now() - start;
    CHECK(clReleaseKernel(kernel));
    return NULL;
}

static struct result set_arg(struct session s, int64_t operations, unsigned threads)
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

static void enqueue(struct session s, cl_kernel kernel)
{
    size_t items = 1;
    CHECK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL));
}

static struct result launch(struct session s, int64_t operations)
{
    cl_kernel kernel = new_kernel(s, NULL);
    int64_t start = 0;
    for (int64_t i = -1; i < operations; i++) {
        enqueue(s, kernel);
        CHECK(clFinish(s.queue));
        if (i < 0)
            start = now();
    }
    return (struct result){now() - start, 2 * operations};
}

static int by_value(const void *one, const void *other)
{
    return (*(const int64_t *)one > *(const int64_t *)other) - (*(const int64_t *)one < *(const int64_t *)other);
}

static int64_t median(int64_t *values, int64_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return count ? values[count / 2] : 0;
}

/* The median time of a run of 1000 launches, each with a new argument. */
static struct result loop(struct session s, int64_t runs)
{
    cl_kernel kernel = new_kernel(s, new_buffer(s, 4));
    int64_t *times = calloc(runs, sizeof *times);
    for (int64_t run = 0; run < runs; run++) {
        int64_t start = now();
        for (cl_int value = 0; value < 1000; value++) {
            CHECK(clSetKernelArg(kernel, 0, sizeof value, &value));
            enqueue(s, kernel);
        }
        CHECK(clFinish(s.queue));
        times[run] = now() - start;
    }
    return (struct result){median(times, runs), 2001 * runs};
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

static uint64_t *random_words(void)
{
    uint64_t *words = malloc(UPLOAD_BYTES);
    CHECK(words ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY);
    randomise(words, UPLOAD_WORDS);
    return words;
}

/* The launch is there because the peer captures memory only at launches. */
static struct result upload(struct session s, int64_t operations, size_t changed_words)
{
    uint64_t *words = random_words();
    cl_mem buffer = new_buffer(s, UPLOAD_BYTES);
    cl_kernel kernel = new_kernel(s, buffer);
    struct result result = {0, 3 * operations};
    for (int64_t i = -1; i < operations; i++) {
        randomise(words + (i + 1) * 1000003 % (UPLOAD_WORDS - changed_words + 1), changed_words);
        int64_t start = now();
        CHECK(clEnqueueWriteBuffer(s.queue, buffer, CL_TRUE, 0, UPLOAD_BYTES, words, 0, NULL, NULL));
        enqueue(s, kernel);
        CHECK(clFinish(s.queue));
        result.nanoseconds += i < 0 ? 0 : now() - start;
    }
    return result;
}

static cl_mem buffer_with(struct session s, cl_mem_flags flags, size_t size, void *memory)
{
    cl_int status;
    cl_mem buffer = clCreateBuffer(s.context, flags, size, memory, &status);
    CHECK(status);
    return buffer;
}

static void advance(struct session s, cl_mem from, cl_mem to)
{
    static cl_kernel kernel;
    kernel = kernel ? kernel : clCreateKernel(s.program, "advance", NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof from, &from));
    CHECK(clSetKernelArg(kernel, 1, sizeof to, &to));
    CHECK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &(size_t){1024}, NULL, 0, NULL, NULL));
}

/* Frame N starts at word N, so no two have a block in common. */
static uint64_t *random_frames(int64_t count)
{
    uint64_t *words = malloc(FRAME_BYTES + 8 * (count + 1));
    randomise(words, FRAME_BYTES / 8 + count + 1);
    return words;
}

/* A new frame through a map, and a result of the same size through another. */
static struct result mapped_frames(struct session s, int64_t steps)
{
    uint64_t *frames = random_frames(steps);
    cl_mem in = buffer_with(s, CL_MEM_ALLOC_HOST_PTR, FRAME_BYTES, NULL);
    cl_mem out = buffer_with(s, CL_MEM_COPY_HOST_PTR, FRAME_BYTES, frames);
    int64_t start = 0;
    for (int64_t step = 0; step <= steps; step++) {
        void *mapped = clEnqueueMapBuffer(s.queue, in, CL_TRUE, CL_MAP_WRITE, 0, FRAME_BYTES, 0, NULL, NULL, NULL);
        CHECK(clEnqueueUnmapMemObject(s.queue, in, memcpy(mapped, frames + step, FRAME_BYTES), 0, NULL, NULL));
        advance(s, in, out);
        mapped = clEnqueueMapBuffer(s.queue, out, CL_TRUE, CL_MAP_READ, 0, FRAME_BYTES, 0, NULL, NULL, NULL);
        CHECK(clEnqueueUnmapMemObject(s.queue, out, mapped, 0, NULL, NULL));
        start = step ? start : now();
    }
    CHECK(clFinish(s.queue));
    return (struct result){now() - start, 7 * steps};
}

/* Weights that stay in the program's memory, as on a phone. Each step reads a little of them. */
static struct result weights_in_place(struct session s, int64_t steps)
{
    uint64_t *weights = aligned_alloc(4096, WEIGHT_BYTES), result[512];
    randomise(weights, WEIGHT_BYTES / 8);
    cl_mem in = buffer_with(s, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, WEIGHT_BYTES, weights);
    cl_mem out = new_buffer(s, sizeof result);
    int64_t start = 0;
    for (int64_t step = 0; step <= steps; step++) {
        advance(s, in, out);
        CHECK(clEnqueueReadBuffer(s.queue, out, CL_TRUE, 0, sizeof result, result, 0, NULL, NULL));
        start = step ? start : now();
    }
    return (struct result){now() - start, 4 * steps};
}

/* Launches, each with a read into the same bytes, and one wait at the end. */
static struct result unfinished_reads(struct session s, int64_t steps)
{
    cl_mem buffer = new_buffer(s, 4);
    cl_kernel kernel = new_kernel(s, buffer);
    enqueue(s, kernel);
    CHECK(clFinish(s.queue));
    int64_t start = now(), result;
    for (int64_t step = 0; step < steps; step++) {
        enqueue(s, kernel);
        CHECK(clEnqueueReadBuffer(s.queue, buffer, CL_FALSE, 0, 4, &result, 0, NULL, NULL));
    }
    CHECK(clFinish(s.queue));
    return (struct result){now() - start, 2 * steps};
}

/* Each step uploads 16 KiB of new data, sets 30 arguments, and launches with an event. Every 16th
 * reads a result back. */
static struct result long_run(struct session s, int64_t steps)
{
    static uint64_t words[16][2048];
    cl_mem buffer = new_buffer(s, sizeof words[0]);
    cl_kernel kernel = new_kernel(s, buffer);
    int64_t start = now();
    for (int64_t step = 0; step < steps; step++) {
        uint64_t *data = words[step % 16];
        randomise(data, 2048);
        CHECK(clEnqueueWriteBuffer(s.queue, buffer, CL_FALSE, 0, sizeof words[0], data, 0, NULL, NULL));
        for (cl_int value = step; value < step + 30; value++)
            CHECK(clSetKernelArg(kernel, 0, sizeof value, &value));
        cl_event event;
        CHECK(clEnqueueNDRangeKernel(s.queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, &event));
        CHECK(clReleaseEvent(event));
        if (step % 16 == 15)
            CHECK(clEnqueueReadBuffer(s.queue, buffer, CL_TRUE, 0, sizeof words[0], data, 0, NULL, NULL));
    }
    CHECK(clFinish(s.queue));
    return (struct result){now() - start, 33 * steps + steps / 16};
}

static int64_t system_calls(const char *name, int is_raw, int count)
{
    static int fd;
    fd = fd ? fd : memfd_create("other", 0);
    int waiting, is_ioctl = !strcmp(name, "ioctl"), is_mmap = !strcmp(name, "mmap");
    int64_t start = now();
    for (int i = 0; i < count; i++) {
        if (is_ioctl) {
            is_raw ? syscall(SYS_ioctl, fd, FIONREAD, &waiting) : ioctl(fd, FIONREAD, &waiting);
        } else if (is_mmap) {
            void *page = is_raw ? (void *)syscall(SYS_mmap, NULL, 4096, PROT_READ, MAP_SHARED, fd, 0L)
                                : mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
            syscall(SYS_munmap, page, 4096);
        } else {
            int copy = syscall(SYS_dup, fd);
            is_raw ? syscall(SYS_close, copy) : close(copy);
        }
    }
    return now() - start;
}

/* The kernel's own time varies by more than the target, so short batches through the C library take
 * turns with raw ones, and the median difference counts. */
static struct result other(const char *name, int64_t operations)
{
    enum { BATCH = 50 };
    int64_t batches = operations / BATCH, *differences = calloc(batches + 1, sizeof *differences);
    for (int64_t i = 0; i < batches; i++) {
        int64_t first = system_calls(name, i % 2, BATCH), second = system_calls(name, !(i % 2), BATCH);
        differences[i] = i % 2 ? second - first : first - second;
    }
    return (struct result){median(differences, batches) * batches, 0};
}

static uint64_t ticks(void)
{
#if defined __x86_64__
    return __builtin_ia32_rdtsc();
#elif defined __aarch64__
    uint64_t value;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
#else
    return now();
#endif
}

static struct result floor_call(int64_t operations)
{
    static volatile uint64_t ring[1024];
    int64_t start = now();
    for (int64_t i = 0; i < operations; i++) {
        uint64_t before = ticks();
        ring[i % 1024] = ticks() - before;
    }
    return (struct result){now() - start, ring[0] & 0};
}

static struct result floor_write(const char *path, ssize_t size, int64_t operations)
{
    uint64_t *words = random_words();
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    int64_t start = now();
    for (int64_t i = 0; i < operations; i++)
        CHECK(write(fd, words, size) == size ? CL_SUCCESS : CL_OUT_OF_RESOURCES);
    struct result result = {now() - start, 0};
    unlink(path);
    return result;
}

static void print_device(void)
{
    char name[1024], version[1024];
    cl_device_id device = first_device();
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
    CHECK(clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version, version, NULL));
    cl_device_type type;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    printf("%s %s, driver %s\n", type & CL_DEVICE_TYPE_GPU ? "GPU" : "Processor", name, version);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "device") == 0) {
        print_device();
        return 0;
    }
    if (argc == 2 && strcmp(argv[1], "context") == 0)
        _exit(!clCreateContext(NULL, 1, (cl_device_id[]){first_device()}, NULL, NULL, NULL));
    CHECK(argc == 3 || argc == 4 ? CL_SUCCESS : CL_INVALID_VALUE);
    int64_t operations = atoll(argv[argc - 1]);
#define IS(mode) (strcmp(argv[1], mode) == 0)
    if (IS("floor-call"))
        return report(floor_call(operations));
    if (IS("floor-read"))
        return report(plain_read(random_words(), UPLOAD_BYTES, operations));
    if (IS("floor-weights"))
        return report(plain_read(memset(malloc(WEIGHT_BYTES), 1, WEIGHT_BYTES), WEIGHT_BYTES, operations));
    if (IS("floor-write") || IS("floor-frames"))
        return report(floor_write(argv[2], IS("floor-write") ? UPLOAD_BYTES : FRAME_BYTES, operations));

    struct session s = open_session(SOURCE);
    if (IS("set-arg"))
        return report(set_arg(s, operations, atoi(argv[2])));
    if (IS("launch"))
        return report(launch(s, operations));
    if (IS("loop"))
        return report(loop(s, operations));
    if (IS("upload-word") || IS("upload-new"))
        return report(upload(s, operations, IS("upload-word") ? 1 : UPLOAD_WORDS));
    if (IS("frames"))
        return report(mapped_frames(s, operations));
    if (IS("weights"))
        return report(weights_in_place(s, operations));
    if (IS("reads"))
        return report(unfinished_reads(s, operations));
    if (IS("long"))
        return report(long_run(s, operations));
    if (IS("other"))
        return report(other(argv[2], operations));
    CHECK(IS("memory") ? CL_SUCCESS : CL_INVALID_VALUE);
    set_arg(s, 200000 * atoi(argv[2]), atoi(argv[2]));
    return report(upload(s, 3, UPLOAD_WORDS));
}
