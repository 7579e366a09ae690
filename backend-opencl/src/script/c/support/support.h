/* What the generated code is written in. This file, and those beside it, are the same for every tape. */
#ifndef SUPPORT_H
#define SUPPORT_H

#define _POSIX_C_SOURCE 200809L
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "../needs.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define SIZES(...) ((const size_t[]){__VA_ARGS__})
#define BYTES(...) ((const unsigned char[]){__VA_ARGS__})
#define CHECK(call) require(call, #call)
/* Sets a kernel's argument to one or more numbers of a type. */
#define SET_ARG(kernel, index, type, ...)                                                          \
    set_bytes(kernel, index, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}))

/* main.c */

extern cl_device_id device;
extern cl_context context;
extern cl_command_queue queue;
/* What --options adds to every build. */
extern const char *extra_options;

/* Exit with status 1 if the driver refused a call, and with 2 for anything else. */
void require(cl_int status, const char *what);
void give_up(const char *format, ...);
void *allocate(size_t size);
double seconds(void);
/* The result has a zero after it. */
char *read_file(const char *path, size_t *size);

/* The generated code. `reset` fills memory as it was before the first launch. */
extern const struct tape {
    /* The device's name, its platform's name, and the versions of its driver and its platform. */
    const char *device[4];
    cl_device_type device_type;
    /* How long the recording took. */
    double seconds;
    int has_baseline, has_result_bytes;
    /* If not NULL: why the tape is not whole, and a program whose source has program-scope variables. */
    const char *tolerance, *lost, *program_with_variables;
} tape;
void setup(void);
void reset(void);
void run(void);

/* programs.c */

cl_program from_source(const char *path);
cl_program from_binary(const char *path);
cl_program from_il(const char *path);
cl_program from_built_in(const char *names);
void build(cl_program program, const char *options);
void compile(cl_program program, const char *options, cl_uint count, const cl_program *headers,
             const char **names);
cl_program link_parts(const char *options, cl_uint count, const cl_program *parts);
cl_kernel create_kernel(cl_program program, const char *name);
cl_sampler create_sampler(cl_bool normalized, cl_addressing_mode addressing, cl_filter_mode filter);
void set_bytes(cl_kernel kernel, cl_uint index, const void *bytes, size_t size);

/* Whether the driver has said that a program has program-scope variables. */
extern int has_variables;

/* launches.c */

void launch(const char *what, cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global, const size_t *local);
void finish(void);
void start_watching(void);
/* The seconds that may pass with no progress, or 0 for any number. */
void set_patience(double limit);
void note_progress(void);

/* memory.c */

/* Part of a memory object. Its bytes travel packed. */
typedef struct {
    enum { LINEAR, RECT, IMAGE, SVM } shape;
    cl_mem memory;
    char *pointer;
    size_t origin[3], region[3], row_pitch, slice_pitch, size;
} place;

place part(cl_mem buffer, size_t offset, size_t size);
place rect(cl_mem buffer, const size_t *origin, const size_t *region, size_t row_pitch,
           size_t slice_pitch);
place pixels(cl_mem image, const size_t *origin, const size_t *region, size_t pixel_size);
place svm_part(char *pointer, size_t size);

/* Memory that lies this far from a multiple of 128, as the program's did. It lasts for one run. */
void *host_memory(size_t size, size_t misalignment);
cl_mem create_buffer(cl_mem_flags flags, size_t size, void *host);
cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, size_t origin, size_t size);
cl_mem create_image(cl_mem_flags flags, cl_image_format format, cl_image_desc desc, cl_mem parent);
/* `recorded` is the address that the program had. Words that point into it are moved both ways. */
char *create_svm(uint64_t recorded, size_t size, cl_uint alignment);
void free_svm(char *pointer);
/* Releases an object once room is needed. A kernel may yet reach it through an address that it kept. */
void release(cl_mem memory, size_t size);
/* Frees all that the last run left. */
void free_the_rest(void);
void move_pointers(void *bytes, size_t size, size_t misalignment, int to_device);
/* A copy of a fill's pattern, aligned, and good until the next. */
const void *pattern(const unsigned char *bytes, size_t size);

/* What new memory holds in this run. */
extern unsigned char fill;
void clear(place where);
/* Stands for an upload whose bytes the recording left out. */
void write_zeros(place where);

/* Each offset is into data.bin. */
void *load(uint64_t offset, size_t size);
void upload(place where, uint64_t offset);
/* Writes the words that differ between two snapshots. If the device may have made some of those
 * changes, it writes only the words that are still as they were. */
void patch(place where, uint64_t before, uint64_t after, int device_may_have_written);
void *read_back(place where);
/* Writes bytes that an earlier read_back gave. */
void forward(place where, const void *bytes, size_t offset);

/* checks.c */

typedef enum { WORDS, SIGNED, UNSIGNED, FLOATS } number_kind;

/* Whether an earlier kernel wrote a result as another type, and how much of it the last one could replace. */
typedef enum { NEVER_RETYPED, OVERWRITTEN, PARTLY_RETYPED } retyping;

enum {
    /* The program may never have looked at it, so it counts only if it is sure to be wrong. */
    UNSEEN = 1 << 0,
    /* The program could write it while the device did, or it may be computed from such memory. */
    CONTESTED = 1 << 1,
    FOLLOWS_CONTEST = 1 << 2,
    /* Atomics or unordered queues lie upstream, so a correct driver has a choice of results. */
    ORDER_MATTERS = 1 << 3,
    /* It holds vectors of three, whose fourth lane is padding. */
    PADDED = 1 << 4,
    /* No command on the device wrote any of it, or nothing at all did. */
    NO_WRITER = 1 << 5,
    BLANK = 1 << 6,
    /* The baseline saw it race, or was told that it may hold anything. */
    RACES = 1 << 7,
    DECLARED_FREE = 1 << 8,
    /* Every fourth element may be padding, and may be data. */
    MAYBE_PADDED = 1 << 9,
    /* The baseline has a sum of its values: only their order changed, or nothing else is left to check. */
    KEEPS_VALUES = 1 << 10
};

typedef struct {
    const char *what;
    unsigned long long call;
    /* Where data.bin lists the hash of each 64 KiB, with its bytes and their allowances if it has them. */
    uint64_t pieces;
    number_kind kind;
    size_t element_size;
    retyping retyped;
    unsigned flags;
    /* How far its floats moved by rounding on the baseline's device. */
    double spread;
    /* How many bytes of its first vector lie before its start, and the sum of a hash of each value. */
    uint64_t padded_from, values;
} result;

void expect(place where, result about);
/* Comes before a patch of words that the device may have written, and notes those that it has not. */
void contest(place where, uint64_t before, uint64_t after, result about);

/* hash.c */

typedef struct {
    uint64_t low, high;
} hash128;

hash128 hash(const unsigned char *bytes, size_t size);

#endif
