/* Programs to look into, with one fault each or none. They share a source, so that it is compiled once. */
#include "common.h"

#include <math.h>

static const char *const SOURCE =
    "#define I get_global_id(0)\n"
    "#ifndef TWIST\n#define TWIST 0\n#endif\n#define LEAST (-INFINITY)\n"
    "kernel void scale(global const float *x, global float *y, float by, int from, int to) {\n"
    "    y[(int)I + to] = x[(int)I + from] * by * (1 + TWIST);\n"
    "}\n"
    "kernel void map(global const float *x, global float *y, int how) {\n"
    "    float v = x[I];\n"
    "    y[I] = how == 0 ? sqrt(v) : how == 1 ? exp(v) : how == 2 ? v / v : how == 3 ? y[I] + v : how == 4 ? v > 0 : (how - 5) * y[I] + v;\n"
    "}\n"
    "kernel void mask(global float *y) { if (I % 2) y[I] = LEAST; }\n"
    "kernel void flip(global float *y, int is_fenced) {\n"
    "    local float shared[64];\n"
    "    shared[I] = 0;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    shared[I] = y[I];\n"
    "    if (is_fenced) barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    y[I] = shared[63 - I];\n"
    "}\n"
    "kernel void append(global int *list) { list[1 + atomic_inc(list)] = I; }\n"
    "kernel void tally(global int *counts) { counts[I % 4] += 1; }\n"
    "kernel void bytes(global uchar *y) { *(global float *)(y + 4 * I) = log(I - 3.0f); }\n"
    "kernel void copy(global const float *x, global float *y) { y[I] = x[I]; }\n"
    "kernel void slip(global const uchar *x, global uchar *y) { y[(int)I - 1] = x[(int)I - 1]; }\n"
    "kernel void last_half(global half *y) { vstore_half(I == 63 ? NAN : 1, I, y); }\n"
    "kernel void cap(global float *y) { y[I] = fmin(y[I], 6); }\n"
    "kernel void from_top(global float *y) {\n"
    "    float top = LEAST;\n"
    "    for (int i = 0; i < 3; i++) top = fmax(top, I + i);\n"
    "    y[I] = log(top - 2) + __LINE__;\n"
    "}\n"
    "typedef struct { int id; float mass; } body;\n"
    "kernel void weigh(global body *y) { if (I < 32) y[I] = (body){-1, sqrt(9.0f - I)}; }\n"
    "kernel void paint(global uchar *y) { for (int i = 0; I && i < 4; i++) y[4 * I + i] = 9; }\n"
    "kernel void diffuse(global float *y) { if (I % 63) y[I] += 0.1f * (y[I - 1] + y[I + 1] - 2 * y[I] + 0.5f); }\n"
    "kernel void kinds(global half *halves, global float3 *points, write_only image2d_t picture, local int *unused) {\n"
    "    int x = get_global_id(0), y = get_global_id(1);\n"
    "    vstore_half(x - 0.5f, 8 * y + x, halves);\n"
    "    points[8 * y + x] = (float3)(x, y, 1.0f / x);\n"
    "    write_imagef(picture, (int2)(x, y), (float4)(x, y, sqrt(6.0f - x), 1));\n"
    "}\n"
    "kernel void group_sum(global float *y) { y[get_group_id(0)] += get_global_size(0); }\n"
    "#define ROW_SUM kernel void row_sum\n"
    "ROW_SUM(global float *y) { y[get_global_id(1)] += 1; }\n"
    "kernel void in_turns(global float *y) {\n"
    "    for (int i = 0; i < 2; i++) {\n"
    "        if (I == i) y[0] += get_num_groups(0);\n"
    "        barrier(CLK_GLOBAL_MEM_FENCE);\n"
    "    }\n"
    "}\n"
    "kernel void transpose(global const float *x, global float *y) { y[I] = x[I % 8 * 8 + I / 8]; }\n"
    /* Only the bytes that `check` puts in fresh memory lead it astray, so that the recording survives real garbage. */
    "kernel void look_up(global const long *x, global float *y) { y[I] = x[x[I] == 0x4747474747474747 ? x[I] : 0]; }\n"
    "kernel void offset(global const float *x, global float *y) { y[I] = x[I] + I; }\n";

static cl_program own;

static cl_kernel kernel_on(const char *name, cl_mem first) {
    cl_kernel kernel = MAKE(clCreateKernel, own, name);
    SET_ARG(kernel, 0, first);
    return kernel;
}

static void go(cl_kernel kernel, size_t items) {
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &items, 0, NULL, NULL));
}

/* Holds start, start + 1, and so on. */
static cl_mem ramp(float start, size_t count) {
    float values[4 * WORDS];
    for (size_t i = 0; i < count; i++)
        values[i] = start + i;
    return buffer_of(values, count * sizeof *values);
}

/* Only its first bytes are written, with zeros. */
static cl_mem partly_written(size_t size, size_t written) {
    cl_mem x = empty_buffer(size);
    OK(clEnqueueFillBuffer(queue, x, "", 1, 0, written, 0, NULL, NULL));
    return x;
}

static cl_mem scale_into(cl_mem x, cl_mem y, float by, int from, int to) {
    cl_kernel kernel = kernel_on("scale", x);
    SET_ARG(kernel, 1, y);
    SET_ARG(kernel, 2, by);
    SET_ARG(kernel, 3, from);
    SET_ARG(kernel, 4, to);
    return go(kernel, WORDS), y;
}

static cl_mem scale(cl_mem x, float by) { return scale_into(x, empty_buffer(BYTES), by, 0, 0); }

enum how { ROOT, EXP, BY_ITSELF, ADD_ON, IS_POSITIVE, TIMES_ZERO };

static cl_mem map_into(cl_mem x, cl_mem y, enum how how) {
    cl_kernel kernel = kernel_on("map", x);
    SET_ARG(kernel, 1, y);
    SET_ARG(kernel, 2, (int)how);
    return go(kernel, WORDS), y;
}

static cl_mem map(cl_mem x, enum how how) { return map_into(x, empty_buffer(BYTES), how); }

static cl_mem in_place(const char *name, cl_mem y) { return go(kernel_on(name, y), WORDS), y; }

static cl_mem flip(cl_mem y, int is_fenced) {
    cl_kernel kernel = kernel_on("flip", y);
    SET_ARG(kernel, 1, is_fenced);
    return go(kernel, WORDS), y;
}

static cl_mem copy(const char *name, cl_mem x, cl_mem y) {
    cl_kernel kernel = kernel_on(name, x);
    SET_ARG(kernel, 1, y);
    return go(kernel, WORDS), y;
}

static cl_mem part_of(cl_mem whole) {
    return MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){BYTES, BYTES});
}

static cl_mem kinds(const char *change) {
    NEED_IMAGES();
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, 8, .image_height = 4};
    cl_mem whole = ramp(0, 4 * WORDS), points = empty_buffer(32 * sizeof(cl_float3));
    cl_kernel kernel = kernel_on("kinds", part_of(whole));
    SET_ARG(kernel, 1, points);
    cl_image_format format = {strcmp(change, "bgra") ? CL_RGBA : CL_BGRA, *change ? CL_UNORM_INT8 : CL_FLOAT};
    SET_ARG(kernel, 2, MAKE(clCreateImage, context, 0, &format, &desc, NULL));
    OK(clSetKernelArg(kernel, 3, 48, NULL));
    OK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, XYZ(8, 4, 1), XYZ(8, 4, 1), 0, NULL, NULL));
    return points;
}

static cl_mem from_svm(void) {
    NEED(device_number(CL_DEVICE_SVM_CAPABILITIES), "SVM");
    float *svm = clSVMAlloc(context, CL_MEM_READ_WRITE, 2 * BYTES, 0), seven = 7;
    OK(clEnqueueSVMMemFill(queue, svm, &seven, sizeof seven, 2 * BYTES, 0, NULL, NULL));
    cl_kernel kernel = MAKE(clCreateKernel, own, "map");
    cl_mem y = empty_buffer(BYTES);
    OK(clSetKernelArgSVMPointer(kernel, 0, svm + WORDS));
    SET_ARG(kernel, 1, y);
    SET_ARG(kernel, 2, (int)BY_ITSELF);
    return go(kernel, WORDS), y;
}

/* The program looks at an infinity where it lies, with no read. */
static cl_mem in_shared_memory(cl_mem x) {
    NEED(device_number(CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM");
    cl_kernel kernel = kernel_on("map", scale(x, 2));
    OK(clSetKernelArgSVMPointer(kernel, 1, clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES, 0)));
    SET_ARG(kernel, 2, (int)EXP);
    go(kernel, WORDS);
    OK(clFinish(queue));
    return x;
}

/* Much that looks like a fault and reaches no result. */
static cl_mem sound(void) {
    int zeros[4 * WORDS] = {0}, count;
    cl_mem list = in_place("append", buffer_of(zeros, sizeof zeros));
    OK(clEnqueueReadBuffer(queue, list, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL));
    map(ramp(0, WORDS), ADD_ON);
    map(ramp(0, WORDS), TIMES_ZERO);
    cl_mem signs = map(map(ramp(-5, WORDS), ROOT), IS_POSITIVE);
    return flip(map(scale(in_place("mask", signs), 2), EXP), 1);
}

/* A network in two versions. */
static cl_mem layers(const char *change) {
    cl_mem x = scale(ramp(strcmp(change, "data") ? 1 : 2, WORDS), 2);
    if (!strcmp(change, "launch"))
        flip(flip(x, 1), 1);
    return map(scale(map(x, ROOT), !strcmp(change, "scalar") ? 3.5f : !strcmp(change, "slightly") ? 3.00001f : 3), ROOT);
}

/* A sum, in versions that clear it first or forget to, and that double it once less. */
static cl_mem sum(cl_mem x, const char *change) {
    cl_mem y = map_into(x, strcmp(change, "uncleared") ? scale(x, 0) : empty_buffer(BYTES), ADD_ON);
    for (int i = !strcmp(change, "fewer") || !strcmp(change, "fused"); i < 2; i++)
        scale_into(y, y, strcmp(change, "fused") ? 2 : 4, 0, 0);
    return scale(y, 2);
}

/* Three equal frames, each of ten steps that may be a little off. */
static cl_mem frames(cl_mem x, const char *change) {
    cl_mem steps[11] = {x};
    for (int i = 0; i < 30; i++)
        steps[i % 10 + 1] = scale_into(steps[i % 10], i < 10 ? empty_buffer(BYTES) : steps[i % 10 + 1], *change ? 1.0005f : 1, 0, 0);
    return steps[10];
}

/* Its last four words are padding, which holds addresses, or else a boundary that the kernel leaves alone. */
static cl_mem with_tail(cl_mem x, const char *change) {
    cl_mem y = ramp(*change, WORDS + 4);
    void *stray[] = {&y, &own};
    if (!*change)
        OK(clEnqueueWriteBuffer(queue, y, CL_TRUE, BYTES, sizeof stray, stray, 0, NULL, NULL));
    return scale_into(x, y, 2, 0, 0);
}

static cl_mem result(const char *change) {
    float nan = NAN;
    cl_mem x = ramp(-5, WORDS);
    if (is("nan"))
        return scale(map(scale(x, 2), ROOT), 3);
    if (is("masked-and-nan"))
        return scale(map(scale(map(in_place("mask", x), EXP), -1), ROOT), 3);
    if (is("nan-beside-mask"))
        return map(in_place("mask", map(x, BY_ITSELF)), ROOT);
    if (is("nan-again")) {
        cl_mem y = map(x, ROOT);
        map(y, IS_POSITIVE);
        return map_into(x, y, ROOT);
    }
    if (is("unread-half")) {
        cl_half halves[WORDS - 1];
        OK(clEnqueueReadBuffer(queue, in_place("last_half", empty_buffer(BYTES)), CL_TRUE, 0, sizeof halves, halves, 0, NULL, NULL));
        return x;
    }
    if (is("times-zero"))
        return scale(map(x, TIMES_ZERO), 3);
    if (is("unwritten-times-zero"))
        return scale(empty_buffer(BYTES), 0);
    if (is("sum"))
        return sum(ramp(1, WORDS), change);
    if (is("inf"))
        return scale(map(scale(x, 2), EXP), 1);
    if (is("inf-to-nan"))
        return map(map(scale(x, 2), EXP), BY_ITSELF);
    if (is("given-nan")) {
        OK(clEnqueueWriteBuffer(queue, x, CL_TRUE, 9 * sizeof nan, sizeof nan, &nan, 0, NULL, NULL));
        return scale(scale(x, 2), 3);
    }
    if (is("cast"))
        return in_place("bytes", x);
    if (is("past-end") || is("before-start") || is("read-past-end"))
        return scale_into(x, ramp(0, WORDS), 0.5f, is("read-past-end"), is("past-end") - is("before-start"));
    if (is("past-part"))
        return scale_into(x, part_of(ramp(0, 4 * WORDS)), 0, 0, 2);
    if (is("copy-past-end"))
        return copy("copy", ramp(0, WORDS - 1), ramp(0, WORDS - 1));
    if (is("copy-before-start"))
        return copy("slip", x, ramp(0, WORDS));
    if (is("copy-unwritten"))
        return copy("copy", empty_buffer(BYTES), empty_buffer(BYTES));
    if (is("offset"))
        return copy(variant, empty_buffer(BYTES), empty_buffer(BYTES));
    if (is("look_up"))
        return copy(variant, partly_written(2 * BYTES, 2 * BYTES - 32), empty_buffer(BYTES));
    if (is("transpose") || is("copy"))
        return copy("copy", copy(variant, partly_written(BYTES, BYTES / 4), empty_buffer(BYTES)), empty_buffer(BYTES));
    if (is("few-items"))
        return scale_into(x, empty_buffer(4 * BYTES), 2, 0, 0);
    if (is("shared"))
        return in_shared_memory(x);
    if (is("diffuse"))
        return in_place("diffuse", ramp(1000, WORDS));
    if (is("cap-past-end"))
        return in_place("cap", ramp(0, WORDS - 1));
    if (is("into-input")) {
        cl_mem whole = ramp(0, 4 * WORDS);
        cl_mem y = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, BYTES});
        return scale_into(part_of(whole), y, 0, 0, 1);
    }
    if (is("mask") || is("from_top") || is("weigh") || is("paint"))
        return in_place(variant, is("mask") ? x : empty_buffer(BYTES));
    if (is("adds-on"))
        return scale(map(scale(x, 2), ADD_ON), 3);
    if (is("leaves-out"))
        return scale_into(x, empty_buffer(BYTES + 4), 2, 0, 0);
    if (is("race"))
        return scale(flip(scale(x, 2), 0), 3);
    if (is("lost-update"))
        return in_place("tally", x);
    if (is("group_sum") || is("in_turns"))
        return in_place(variant, x);
    if (is("row-sum") || is("row-in-one-group")) {
        OK(clEnqueueNDRangeKernel(queue, kernel_on("row_sum", x), 2, NULL, XYZ(8, 8, 1), XYZ(is("row-sum") ? 4 : 8, 4, 1), 0, NULL, NULL));
        return x;
    }
    if (is("stray-padding"))
        return with_tail(x, change);
    if (is("frames"))
        return frames(x, change);
    if (is("untouched")) {
        float value = *change - 'a';
        OK(clEnqueueWriteBuffer(queue, x, CL_TRUE, 40 * sizeof value, sizeof value, &value, 0, NULL, NULL));
        return in_place("mask", x);
    }
    if (is("layers"))
        return layers(change);
    return is("kinds") ? kinds(change) : is("svm") ? from_svm() : is("sound") ? sound() : (UNKNOWN_VARIANT(), NULL);
}

int main(int argc, char **argv) {
    const char *change = argc > 2 ? argv[2] : "";
    char source[8192], got[4 * BYTES];
    snprintf(source, sizeof source, "%s%s", strcmp(change, "source") ? "" : "#define TWIST 0.5f\n", SOURCE);
    find_device();
    open_context();
    own = build(from_source(source), strcmp(change, "options") ? NULL : "-DUNUSED");
    cl_mem y = result(change);
    size_t size = QUERY(size_t, clGetMemObjectInfo, y, CL_MEM_SIZE);
    OK(clEnqueueReadBuffer(queue, y, CL_TRUE, 0, size, got, 0, NULL, NULL));
}
