/* What model.c is written in. It is the same for every model.
 *
 * The first failure leaves its message, and from then on each of these functions does nothing. */
#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "model.h"

#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* Something that model_free gives back. */
struct kept {
    enum kind { HOST, MEMORY, PROGRAM, KERNEL, SAMPLER } kind;
    void *handle;
    struct kept *earlier;
};

struct model {
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    char *folder;
    FILE *data;
    struct kept *last;
    int is_ready, has_failed;
    /* The status of the last call that made an object. */
    cl_int made;
    uint64_t aligned[16];
    char error[2048];
    OBJECTS
};

/* The generated code. `restore` gives the state its first contents. */
static void setup(struct model *m);
static void restore(struct model *m);

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define BYTES(...) ((const unsigned char[]){__VA_ARGS__})
#define FAIL(...) (m->has_failed++ ? (void)(m->has_failed = 1) : (void)snprintf(m->error, sizeof m->error, __VA_ARGS__))
#define REQUIRE(call, what) (m->has_failed ? (void)0 : require(m, call, what))
#define CHECK(call) REQUIRE(call, #call)
/* Calls a function whose last parameter is errcode_ret. */
#define MAKE(kind, function, ...) (m->has_failed ? NULL : keep(m, kind, function(__VA_ARGS__, &m->made), #function))
/* Sets a kernel's argument to one or more numbers of a type. */
#define SET_ARG(kernel, index, type, ...)                                                          \
    CHECK(clSetKernelArg(kernel, index, sizeof((const type[]){__VA_ARGS__}), ((const type[]){__VA_ARGS__})))

static inline void require(struct model *m, cl_int status, const char *what) {
    if (status != CL_SUCCESS)
        FAIL("%s failed with status %d", what, (int)status);
}

static inline void give_back(enum kind kind, void *handle) {
    switch (kind) {
    case HOST: free(handle); break;
    case MEMORY: clReleaseMemObject(handle); break;
    case PROGRAM: clReleaseProgram(handle); break;
    case KERNEL: clReleaseKernel(handle); break;
    case SAMPLER: clReleaseSampler(handle); break;
    }
}

static inline void *keep(struct model *m, enum kind kind, void *handle, const char *what) {
    struct kept *one = handle ? malloc(sizeof *one) : NULL;
    if (kind != HOST)
        require(m, m->made, what);
    if (one) {
        *one = (struct kept){kind, handle, m->last};
        m->last = one;
        return handle;
    }
    if (handle)
        give_back(kind, handle);
    FAIL("out of memory");
    return NULL;
}

/* Zeros, with one more after them. */
#define reserve(size) (m->has_failed ? NULL : keep(m, HOST, calloc((size_t)(size) + 1, 1), "calloc"))

/* Files */

static inline FILE *open_file(struct model *m, const char *name) {
    size_t size = strlen(m->folder) + strlen(name) + 2;
    char *path = reserve(size);
    if (!path)
        return NULL;
    snprintf(path, size, "%s/%s", m->folder, name);
    FILE *file = fopen(path, "rb");
    if (!file)
        FAIL("cannot read %.1000s", path);
    return file;
}

static inline char *read_file(struct model *m, const char *name, size_t *size) {
    FILE *file = open_file(m, name);
    if (!file)
        return NULL;
    off_t end = fseeko(file, 0, SEEK_END) ? -1 : ftello(file);
    char *bytes = end < 0 ? NULL : reserve(*size = (size_t)end);
    rewind(file);
    if (!bytes || fread(bytes, 1, *size, file) != *size)
        FAIL("cannot read %s", name);
    fclose(file);
    return bytes;
}

static inline void load(struct model *m, void *bytes, uint64_t offset, size_t size) {
    if (!m->has_failed && (fseeko(m->data, (off_t)offset, SEEK_SET) || fread(bytes, 1, size, m->data) != size))
        FAIL("data.bin is cut short");
}

/* Devices */

/* The device's name, its platform's name, and its driver's version. */
static const char *const recorded[3] = RECORDED_DEVICE;

static inline void describe(cl_device_id device, char names[3][256]) {
    cl_platform_id platform = NULL;
    memset(names, 0, 3 * sizeof *names);
    clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    clGetDeviceInfo(device, CL_DEVICE_NAME, 255, names[0], NULL);
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, 255, names[1], NULL);
    clGetDeviceInfo(device, CL_DRIVER_VERSION, 255, names[2], NULL);
}

static inline int contains(const char *text, const char *part) {
    for (size_t i = 0; text[i] && part[i];) {
        if (tolower((unsigned char)text[i]) != tolower((unsigned char)part[i]))
            text++, i = 0;
        else if (!part[++i])
            return 1;
    }
    return 0;
}

static inline void choose_device(struct model *m, const char *wanted) {
    cl_platform_id platforms[64];
    cl_uint platform_count = 0;
    int index = 0, best = 0, is_index = wanted && strlen(wanted) < 3 && isdigit((unsigned char)*wanted);
    clGetPlatformIDs(COUNT(platforms), platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < COUNT(platforms); p++) {
        cl_device_id devices[64];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, COUNT(devices), devices, &count);
        for (cl_uint d = 0; d < count && d < COUNT(devices); d++, index++) {
            char names[3][256];
            int score = is_index ? atoi(wanted) == index : !wanted;
            describe(devices[d], names);
            for (int i = 0; i < 3 && !is_index; i++)
                score += wanted ? contains(names[i], wanted) : !strcmp(names[i], recorded[i]) << (2 - i);
            if (score > best)
                best = score, m->device = devices[d];
        }
    }
    if (!m->device)
        FAIL("%s", index ? "no OpenCL device has that index or name" : "no OpenCL driver here has a device");
}

/* Programs */

static inline cl_program from_source(struct model *m, const char *path) {
    size_t size = 0;
    const char *text = read_file(m, path, &size);
    return MAKE(PROGRAM, clCreateProgramWithSource, m->context, 1, &text, &size);
}

static inline cl_program from_binary(struct model *m, const char *path) {
    size_t size = 0;
    char names[3][256];
    const unsigned char *binary = (const unsigned char *)read_file(m, path, &size);
    /* Another driver's binary may crash this one. */
    describe(m->device, names);
    if (strcmp(names[2], recorded[2]))
        FAIL("%s is a binary for another driver, and its source was not recorded", path);
    return MAKE(PROGRAM, clCreateProgramWithBinary, m->context, 1, &m->device, &size, &binary, NULL);
}

#if NEEDS_IL
static inline cl_program from_il(struct model *m, const char *path) {
    size_t size = 0;
    const char *bytes = read_file(m, path, &size);
    return MAKE(PROGRAM, clCreateProgramWithIL, m->context, bytes, size);
}
#endif

static inline cl_program from_built_in(struct model *m, const char *names) {
    cl_program program = MAKE(PROGRAM, clCreateProgramWithBuiltInKernels, m->context, 1, &m->device, names);
    /* Some drivers want this build, and the others refuse it. */
    if (program)
        clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    return program;
}

/* Options that name our folder of headers name it from the model's folder. */
static inline const char *placed(struct model *m, const char *options) {
    size_t size = strlen(options) + strlen(m->folder) + 2;
    char *all = strncmp(options, "-I kernels/include-", 19) ? NULL : reserve(size);
    if (all)
        snprintf(all, size, "-I %s/%s", m->folder, options + 3);
    return all ? all : options;
}

static inline void require_built(struct model *m, cl_int status, cl_program program) {
    size_t size = 0;
    if (status == CL_SUCCESS)
        return;
    clGetProgramBuildInfo(program, m->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = reserve(size);
    if (log)
        clGetProgramBuildInfo(program, m->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    FAIL("a build failed with status %d: %.1900s", (int)status, log ? log : "");
}

static inline void build(struct model *m, cl_program program, const char *options) {
    if (!m->has_failed)
        require_built(m, clBuildProgram(program, 1, &m->device, placed(m, options), NULL, NULL), program);
}

static inline void compile(struct model *m, cl_program program, const char *options, cl_uint count,
                           const cl_program *headers, const char **names) {
    if (!m->has_failed)
        require_built(m, clCompileProgram(program, 1, &m->device, placed(m, options), count, headers, names, NULL, NULL),
                      program);
}

/* Memory */

/* Part of a memory object. Its bytes travel packed. */
typedef struct {
    enum { LINEAR, RECT, IMAGE } shape;
    cl_mem memory;
    size_t origin[3], region[3], row_pitch, slice_pitch, size;
} place;

static inline place part(cl_mem buffer, size_t offset, size_t size) {
    return (place){.shape = LINEAR, .memory = buffer, .origin = {offset}, .size = size};
}

static inline place rect(cl_mem buffer, const size_t *at, const size_t *region, size_t row_pitch, size_t slice_pitch) {
    return (place){RECT, buffer, {at[0], at[1], at[2]}, {region[0], region[1], region[2]},
                   row_pitch, slice_pitch, region[0] * region[1] * region[2]};
}

static inline place pixels(struct model *m, cl_mem image, const size_t *origin, const size_t *region, size_t pixel_size) {
    place where = rect(image, origin, region, 0, 0);
    size_t size = 0;
    CHECK(clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL));
    if (size != pixel_size)
        FAIL("an image's pixels have another size here than when they were recorded");
    where.shape = IMAGE, where.size *= pixel_size;
    return where;
}

static inline cl_mem create_image(struct model *m, cl_mem_flags flags, cl_image_format format, cl_image_desc desc, cl_mem parent) {
    desc.buffer = parent;
    return MAKE(MEMORY, clCreateImage, m->context, flags, &format, &desc, NULL);
}

/* These two only queue the transfer. */
static inline void send_to(struct model *m, place to, const void *bytes) {
    if (to.shape == LINEAR)
        CHECK(clEnqueueWriteBuffer(m->queue, to.memory, CL_FALSE, to.origin[0], to.size, bytes, 0, NULL, NULL));
    if (to.shape == RECT)
        CHECK(clEnqueueWriteBufferRect(m->queue, to.memory, CL_FALSE, to.origin, SIZES(0, 0, 0), to.region,
                                       to.row_pitch, to.slice_pitch, 0, 0, bytes, 0, NULL, NULL));
    if (to.shape == IMAGE)
        CHECK(clEnqueueWriteImage(m->queue, to.memory, CL_FALSE, to.origin, to.region, 0, 0, bytes, 0, NULL, NULL));
}

static inline void fetch(struct model *m, place from, void *bytes) {
    if (from.shape == LINEAR)
        CHECK(clEnqueueReadBuffer(m->queue, from.memory, CL_FALSE, from.origin[0], from.size, bytes, 0, NULL, NULL));
    if (from.shape == RECT)
        CHECK(clEnqueueReadBufferRect(m->queue, from.memory, CL_FALSE, from.origin, SIZES(0, 0, 0), from.region,
                                      from.row_pitch, from.slice_pitch, 0, 0, bytes, 0, NULL, NULL));
    if (from.shape == IMAGE)
        CHECK(clEnqueueReadImage(m->queue, from.memory, CL_FALSE, from.origin, from.region, 0, 0, bytes, 0, NULL, NULL));
}

/* It waits even after a failure, since the device may still have the caller's memory. */
static inline void finish(struct model *m) {
    if (m->queue)
        require(m, clFinish(m->queue), "clFinish");
}

/* Fills a place from data.bin, or with zeros. */
static inline void fill(struct model *m, place to, const uint64_t *offset) {
    void *bytes = calloc(to.size + 1, 1);
    if (!bytes)
        FAIL("out of memory");
    if (offset)
        load(m, bytes, *offset, to.size);
    send_to(m, to, bytes);
    finish(m);
    free(bytes);
}

/* Passes part of a result on to an upload, as the recorded program did. */
static inline void pass(struct model *m, void *to, const void *result, size_t offset, size_t size) {
    finish(m);
    if (!m->has_failed)
        memcpy(to, (const char *)result + offset, size);
}

/* What model.h declares */

int model_init(struct model **made, const char *folder, const char *device) {
    struct model *m = *made = calloc(1, sizeof *m);
    if (!m || !(m->folder = reserve(strlen(folder))))
        return 1;
    strcpy(m->folder, folder);
    m->data = open_file(m, "data.bin");
    choose_device(m, device);
    CHECK((m->context = clCreateContext(NULL, 1, &m->device, NULL, NULL, &m->made), m->made));
    CHECK((m->queue = clCreateCommandQueue(m->context, m->device, 0, &m->made), m->made));
    if (!m->has_failed)
        setup(m);
    m->is_ready = !m->has_failed;
    return model_reset(m);
}

int model_reset(struct model *m) {
    if (m->is_ready) {
        m->has_failed = 0;
        restore(m);
    }
    return m->has_failed;
}

const char *model_error(const struct model *m) {
    return m ? m->error : "out of memory";
}

void model_free(struct model *m) {
    if (!m)
        return;
    for (struct kept *one; (one = m->last); free(one)) {
        m->last = one->earlier;
        give_back(one->kind, one->handle);
    }
    if (m->queue)
        clReleaseCommandQueue(m->queue);
    if (m->context)
        clReleaseContext(m->context);
    if (m->data)
        fclose(m->data);
    free(m);
}

/* In the generated code, `m` goes without saying. */

#define build(...) build(m, __VA_ARGS__)
#define clear(where) fill(m, where, NULL)
#define compile(...) compile(m, __VA_ARGS__)
#define create_buffer(flags, size, host) MAKE(MEMORY, clCreateBuffer, m->context, flags, size, host)
#define create_image(...) create_image(m, __VA_ARGS__)
#define create_kernel(program, name) MAKE(KERNEL, clCreateKernel, program, name)
#define create_sampler(...) MAKE(SAMPLER, clCreateSampler, m->context, __VA_ARGS__)
#define create_sub_buffer(parent, flags, origin, size)                                             \
    MAKE(MEMORY, clCreateSubBuffer, parent, flags, CL_BUFFER_CREATE_TYPE_REGION, (&(cl_buffer_region){origin, size}))
#define fetch(...) fetch(m, __VA_ARGS__)
#define finish() finish(m)
#define from_binary(path) from_binary(m, path)
#define from_built_in(names) from_built_in(m, names)
#define from_il(path) from_il(m, path)
#define from_source(path) from_source(m, path)
#define launch(what, ...) REQUIRE(clEnqueueNDRangeKernel(queue, __VA_ARGS__, 0, NULL, NULL), what)
#define link_parts(options, ...) MAKE(PROGRAM, clLinkProgram, m->context, 1, &m->device, options, __VA_ARGS__, NULL, NULL)
#define load(...) load(m, __VA_ARGS__)
#define pass(...) pass(m, __VA_ARGS__)
/* A copy of a fill's pattern that is aligned. */
#define pattern(bytes, size) memcpy(m->aligned, bytes, size)
#define pixels(...) pixels(m, __VA_ARGS__)
#define queue (m->queue)
#define send(...) send_to(m, __VA_ARGS__)
#define upload(where, offset) fill(m, where, &(uint64_t){offset})
