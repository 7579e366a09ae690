/* Two stages with the host between them. The argument says what the host does with the first stage's
 * result. A file after it holds the input, and the last result goes to `expected.bin`. */
#include "common.h"

#define SOURCE                                                                                     \
    "#ifndef EXTRA\n#define EXTRA 0\n#endif\n"                                                     \
    "kernel void twice(global const uint *a, global uint *o, uint add) {\n"                        \
    "    o[get_global_id(0)] = 2 * a[get_global_id(0)] + add + EXTRA;\n"                           \
    "}\n"                                                                                          \
    "kernel void count(global const uint *a, global uint *n) { *n = 20 + a[1] % 40; }\n"           \
    "kernel void pick(global const uint *a, global uint *n) { *n = a[0] > 100 ? 1 : 7; }\n"        \
    "kernel void mark(global const uint *a, global uint *o) { if (a[0] == 12) o[3] = 1; }\n"       \
    "kernel void halve(global uint *a, global uint *more) {\n"                                     \
    "    if (a[get_global_id(0)] >>= 4) *more = 1;\n"                                              \
    "}\n"

static cl_kernel twice;

static void fetch(cl_mem from, void *to, size_t size) {
    OK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, size, to, 0, NULL, NULL));
}

static void *map(cl_mem memory, cl_map_flags flags) {
    return MAKE(clEnqueueMapBuffer, queue, memory, CL_TRUE, flags, 0, BYTES, 0, NULL, NULL);
}

static cl_mem stage(cl_mem from, cl_uint add, size_t items) {
    cl_mem to = empty_buffer(BYTES);
    OK(clEnqueueFillBuffer(queue, to, "", 1, 0, BYTES, 0, NULL, NULL));
    SET_ARG(twice, 0, from);
    SET_ARG(twice, 1, to);
    SET_ARG(twice, 2, add);
    launch(twice, items);
    return to;
}

int main(int argc, char **argv) {
    find_device();
    open_context();
    program = build(from_source(SOURCE), NULL);
    twice = MAKE(clCreateKernel, program, "twice");
    static cl_uint input[WORDS], result[WORDS], joined[WORDS], lent[WORDS] __attribute__((aligned(128)));
    pattern(input, WORDS, 1);
    if (argc > 2)
        REQUIRE(fread(input, BYTES, 1, fopen(argv[2], "rb")) == 1);
    cl_mem in = buffer_of(input, BYTES), first = stage(in, 0, WORDS), next = first, last = NULL;
    cl_mem zeros = is("map-clear") || is("map-clear-seen") ? buffer_of(lent, BYTES) : NULL;
    cl_uint add = 0;
    size_t items = WORDS;
    fetch(first, result, BYTES);

    if (is("copy")) {
        next = buffer_of(result, BYTES);
    } else if (is("write")) {
        OK(clEnqueueWriteBuffer(queue, next = in, CL_TRUE, 0, BYTES, result, 0, NULL, NULL));
    } else if (is("slice")) {
        OK(clEnqueueWriteBuffer(queue, next = in, CL_TRUE, 8, 100, result + 5, 0, NULL, NULL));
    } else if (is("join")) {
        fetch(stage(first, 0, WORDS), joined, BYTES);
        memcpy(joined + 16, result, BYTES - 64);
        next = buffer_of(joined, BYTES);
    } else if (is("map") || is("map-part") || is("map-change")) {
        cl_uint *words = map(next = stage(first, 0, WORDS), CL_MAP_READ | CL_MAP_WRITE);
        if (is("map-change"))
            words[3] += words[4];
        else
            memcpy(words, result, is("map") ? BYTES : 80);
        OK(clEnqueueUnmapMemObject(queue, next, words, 0, NULL, NULL));
    } else if (is("map-clear") || is("map-clear-seen")) { /* Only the new input leaves anything to clear. */
        cl_kernel mark = MAKE(clCreateKernel, program, "mark");
        next = zeros;
        SET_ARG(mark, 0, in);
        SET_ARG(mark, 1, next);
        launch(mark, 1);
        cl_uint *words = map(next, CL_MAP_WRITE | (is("map-clear") ? 0 : CL_MAP_READ));
        OK(clEnqueueUnmapMemObject(queue, next, memset(words, 0, BYTES), 0, NULL, NULL));
    } else if (is("host-pointer")) {
        next = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, memcpy(lent, result, BYTES));
    } else if (is("change")) {
        result[7] ^= 1;
        next = buffer_of(result, BYTES);
    } else if (is("sort")) {
        for (int row = 0; row < 8; row++)
            memcpy(joined + 8 * row, result + 8 * ((row * 3 + result[0] / 2) % 8), 32);
        next = buffer_of(joined, BYTES);
    } else if (is("scalar")) {
        add = result[1] / 3;
    } else if (is("size")) {
        items = 20 + result[1] % 40;
    } else if (is("option") || is("source")) {
        char text[1000];
        sprintf(text, is("option") ? "-DEXTRA=%u" : "#define EXTRA %u\n", result[1] / 3);
        strcat(text, is("option") ? "" : SOURCE);
        program = is("option") ? build(from_source(SOURCE), text) : build(from_source(text), NULL);
        twice = MAKE(clCreateKernel, program, "twice");
    } else if (is("loop")) {
        cl_kernel halve = MAKE(clCreateKernel, program, "halve");
        cl_mem flag = empty_buffer(4);
        SET_ARG(halve, 0, first);
        SET_ARG(halve, 1, flag);
        for (cl_uint more = 1; more; fetch(flag, &more, 4)) {
            OK(clEnqueueFillBuffer(queue, flag, "", 1, 0, 4, 0, NULL, NULL));
            launch(halve, WORDS);
        }
        last = first;
    } else if (is("last-loop") || is("array-loop")) { /* Each round has new flags, and no work follows. */
        cl_kernel halve = MAKE(clCreateKernel, program, "halve");
        size_t size = is("last-loop") ? 4 : BYTES;
        SET_ARG(halve, 0, first);
        do {
            cl_mem flag = empty_buffer(size);
            OK(clEnqueueFillBuffer(queue, flag, "", 1, 0, size, 0, NULL, NULL));
            SET_ARG(halve, 1, flag);
            launch(halve, WORDS);
            fetch(flag, joined, size);
        } while (*joined);
        fetch(first, result, BYTES);
        return 0;
    } else if (is("allocation") || is("fill")) {
        cl_kernel find = MAKE(clCreateKernel, program, is("fill") ? "pick" : "count");
        cl_mem found = empty_buffer(4);
        SET_ARG(find, 0, in);
        SET_ARG(find, 1, found);
        launch(find, 1);
        fetch(found, &add, 4);
        size_t size = is("fill") ? BYTES : 4 * add;
        last = empty_buffer(size);
        OK(clEnqueueFillBuffer(queue, last, is("fill") ? &add : lent, 4, 0, size, 0, NULL, NULL));
        SET_ARG(twice, 0, last);
        SET_ARG(twice, 1, last);
        launch(twice, 1);
        fetch(last, result, size);
        return 0;
    } else if (is("count")) {
        cl_kernel count = MAKE(clCreateKernel, program, "count");
        cl_mem counted = empty_buffer(4), other = stage(in, 0, WORDS);
        SET_ARG(count, 0, first);
        SET_ARG(count, 1, counted);
        launch(count, 1);
        fetch(counted, &add, 4);
        fetch(other, joined, BYTES);
        fetch(first, result, 4 * add);
        return 0;
    } else if (!is("nothing")) {
        UNKNOWN_VARIANT();
    }
    last = last ? last : stage(next, add, items);
    /* This one rests on the input alone. */
    fetch(stage(is("write") || is("slice") ? first : in, 0, WORDS), joined, BYTES);
    fetch(last, result, BYTES);
    FILE *expected = fopen("expected.bin", "wb");
    REQUIRE(fwrite(result, BYTES, 1, expected) == 1 && fclose(expected) == 0);
}
