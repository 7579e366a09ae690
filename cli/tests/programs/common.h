/* What the test programs share. Each checks its own results, prints the same text on every run,
 * and exits with 1 on a wrong result or 77 when the device lacks what it is about. */
#pragma once
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORDS 64
#define BYTES (WORDS * sizeof(cl_uint))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define XYZ(x, y, z) ((const size_t[]){x, y, z})

#define FAIL(...)                                                                                  \
    (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__),                 \
     fputc('\n', stderr), exit(1))
#define REQUIRE(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
#define NEED(condition, feature)                                                                   \
    ((condition) ? (void)0 : (fprintf(stderr, "the device lacks %s\n", feature), exit(77)))
#define OK(...)                                                                                    \
    do {                                                                                           \
        cl_int status_ = (__VA_ARGS__);                                                            \
        if (status_ != CL_SUCCESS)                                                                 \
            FAIL("%s = %d", #__VA_ARGS__, status_);                                                \
    } while (0)
/* Calls a function whose last parameter is errcode_ret. */
#define MAKE(function, ...)                                                                        \
    ({                                                                                             \
        cl_int made_status_ = 1;                                                                   \
        __auto_type made_ = function(__VA_ARGS__, &made_status_);                                  \
        if (made_status_ != CL_SUCCESS)                                                            \
            FAIL("%s = %d", #function, made_status_);                                              \
        made_;                                                                                     \
    })
#define QUERY(type, function, ...)                                                                 \
    ({                                                                                             \
        type answer_;                                                                              \
        OK(function(__VA_ARGS__, sizeof answer_, &answer_, NULL));                                 \
        answer_;                                                                                   \
    })
#define SET_ARG(kernel, index, value)                                                              \
    do {                                                                                           \
        __auto_type value_ = (value);                                                              \
        OK(clSetKernelArg(kernel, index, sizeof value_, &value_));                                 \
    } while (0)

/* A replay with -DFAULT=1 stands for a driver that gets one word wrong. */
#define FAULT_PRELUDE                                                                              \
    "#ifndef FAULT\n#define FAULT 0\n#endif\n"                                                     \
    "#define FAULT_IF_LAST (get_global_id(0) + 1 == get_global_size(0) ? FAULT : 0)\n"

/* Most programs use this one source, so that the driver's cache serves them all. `advance` takes
 * the fault; `carry` computes the same and only passes an earlier fault on. */
#define COMMON_SOURCE                                                                              \
    FAULT_PRELUDE                                                                                  \
    "kernel void advance(global uint *data, uint add) {\n"                                         \
    "    size_t i = get_global_id(0);\n"                                                           \
    "    data[i] = data[i] * 3 + add + FAULT_IF_LAST;\n"                                           \
    "}\n"                                                                                          \
    "kernel void carry(global uint *data, uint add) {\n"                                           \
    "    size_t i = get_global_id(0);\n"                                                           \
    "    data[i] = data[i] * 3 + add;\n"                                                           \
    "}\n"

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel advance, carry;

/* The first argument of a program with several variants. */
static const char *variant = "";

__attribute__((constructor)) static void note_variant(int argc, char **argv) {
    if (argc > 1)
        variant = argv[1];
}

static inline int is(const char *name) { return strcmp(variant, name) == 0; }

#define UNKNOWN_VARIANT() FAIL("unknown variant '%s'", variant)

/* Setting up */

static inline void find_device(void) {
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
}

static inline void open_context(void) {
    context = MAKE(clCreateContext, NULL, 1, &device, NULL, NULL);
    queue = MAKE(clCreateCommandQueue, context, device, 0);
}

static inline cl_program from_source(const char *source) {
    return MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
}

static inline cl_program build(cl_program unbuilt, const char *options) {
    cl_int status = clBuildProgram(unbuilt, 0, NULL, options, NULL, NULL);
    if (status != CL_SUCCESS) {
        static char log[16384];
        clGetProgramBuildInfo(unbuilt, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        FAIL("clBuildProgram = %d\n%s", status, log);
    }
    return unbuilt;
}

static inline cl_kernel kernel_from(const char *source, const char *name) {
    return MAKE(clCreateKernel, build(from_source(source), NULL), name);
}

static inline void build_common(void) {
    program = build(from_source(COMMON_SOURCE), NULL);
    advance = MAKE(clCreateKernel, program, "advance");
    carry = MAKE(clCreateKernel, program, "carry");
}

static inline void start(void) {
    find_device();
    open_context();
    build_common();
}

/* Zero where the device does not know the query. */
static inline cl_ulong device_number(cl_device_info name) {
    cl_ulong answer = 0;
    clGetDeviceInfo(device, name, sizeof answer, &answer, NULL);
    return answer;
}

static inline int device_text_has(cl_device_info name, const char *part) {
    char text[8192] = "";
    clGetDeviceInfo(device, name, sizeof text, text, NULL);
    return strstr(text, part) != NULL;
}

#define NEED_EXTENSION(name) NEED(device_text_has(CL_DEVICE_EXTENSIONS, name), name)
#define NEED_IMAGES() NEED(device_number(CL_DEVICE_IMAGE_SUPPORT), "images")
#define NEED_ZERO_COPY() NEED(device_number(CL_DEVICE_HOST_UNIFIED_MEMORY), "zero-copy memory")

static inline void *extension(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    NEED(function, name);
    return function;
}

/* The host's side of the arithmetic */

static inline void pattern(cl_uint *words, size_t count, cl_uint seed) {
    for (size_t i = 0; i < count; i++)
        words[i] = seed * 1000003u + i * 7919u;
}

/* Fills memory with bytes that neither compress nor repeat. */
static inline void noise(void *memory, size_t size, uint64_t seed) {
    uint64_t state = seed * 0x9e3779b97f4a7c15u + 1;
    for (size_t i = 0; i < size; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        ((unsigned char *)memory)[i] = state >> 56;
    }
}

static inline void advance_on_host(cl_uint *words, size_t count, cl_uint add) {
    for (size_t i = 0; i < count; i++)
        words[i] = words[i] * 3 + add;
}

static inline void compare(const char *what, const void *got, const void *want, size_t size) {
    const unsigned char *left = got, *right = want;
    for (size_t i = 0; i < size; i++)
        if (left[i] != right[i])
            FAIL("%s: byte %zu is %u, not %u", what, i, left[i], right[i]);
}

/* Compares, and prints a digest of the result. */
static inline void verify(const char *what, const void *got, const void *want, size_t size) {
    compare(what, got, want, size);
    uint32_t digest = 0;
    for (size_t i = 0; i < size; i++)
        digest = digest * 31 + ((const unsigned char *)got)[i];
    printf("%s: %08x\n", what, digest);
    fflush(stdout);
}

/* Buffers, images and launches */

static inline cl_mem buffer_of(const void *contents, size_t size) {
    return MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, size, (void *)contents);
}

static inline cl_mem empty_buffer(size_t size) {
    return MAKE(clCreateBuffer, context, CL_MEM_READ_WRITE, size, NULL);
}

/* A buffer of WORDS words, whose contents are left in `model` too. */
static inline cl_mem seeded_buffer(cl_uint *model, cl_uint seed) {
    pattern(model, WORDS, seed);
    return buffer_of(model, BYTES);
}

static inline void launch(cl_kernel kernel, size_t items) {
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

/* Launches `advance` or `carry` over WORDS words once `after`, which may be NULL, is complete. */
static inline cl_event run_on(cl_command_queue target, cl_kernel kernel, cl_mem data, cl_uint add,
                              cl_event after) {
    cl_event done;
    SET_ARG(kernel, 0, data);
    SET_ARG(kernel, 1, add);
    OK(clEnqueueNDRangeKernel(target, kernel, 1, NULL, XYZ(WORDS, 1, 1), NULL, after != NULL,
                              after ? &after : NULL, &done));
    return done;
}

/* Launches `advance` or `carry`, and does the same to `model`. */
static inline void run(cl_kernel kernel, cl_mem data, cl_uint add, cl_uint *model) {
    SET_ARG(kernel, 0, data);
    SET_ARG(kernel, 1, add);
    launch(kernel, WORDS);
    advance_on_host(model, WORDS, add);
}

static inline void verify_buffer(const char *what, cl_mem buffer, const void *want, size_t size) {
    void *got = malloc(size);
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size, got, 0, NULL, NULL));
    verify(what, got, want, size);
    free(got);
}

/* One upload, one launch and one read-back. */
static inline void round_trip(cl_kernel kernel, cl_uint seed) {
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, seed);
    run(kernel, data, seed, model);
    verify_buffer("round trip", data, model, BYTES);
    OK(clReleaseMemObject(data));
}

/* One word a pixel. */
#define RGBA8 (&(const cl_image_format){CL_RGBA, CL_UNSIGNED_INT8})

static inline cl_mem image_2d(cl_mem_flags flags, size_t width, size_t height, size_t pitch,
                              void *host) {
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, width, height, .image_row_pitch = pitch};
    return MAKE(clCreateImage, context, flags, RGBA8, &desc, host);
}

/* Memory and threads */

static inline void *pages(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

/* Makes whole pages unreadable for good, as freed memory may be. */
static inline void revoke_pages(void *memory, size_t size) {
    REQUIRE(mprotect(memory, size, PROT_NONE) == 0);
}

/* Memory that ends at an unreadable page, so that reading one byte too many kills the program. */
static inline void *fenced(size_t size) {
    size_t page = getpagesize(), rounded = (size + page - 1) / page * page;
    char *fence = (char *)pages(rounded + page) + rounded;
    revoke_pages(fence, page);
    return fence - size;
}

static inline pthread_t spawn(void *(*body)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

/* Waits without telling OpenCL. */
static inline void await_flag(atomic_int *flag) {
    while (!*flag)
        usleep(500);
}

static inline void poll_until_complete(cl_event event) {
    cl_int state;
    while ((state = QUERY(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS)) > 0)
        usleep(500);
    OK(state);
}

/* Tells the test who we are, and waits until it closes standard input. */
static inline void pause_for_test(void) {
    fprintf(stderr, "paused %d.\n", getpid());
    while (getchar() != EOF) {
    }
}
