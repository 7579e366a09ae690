/* Loops over frames in the ways that programs do: frames VARIANT SEED COUNT
 *
 * It saves what it sent as in0 and in1, and what it got as out0. */
#include "common.h"

/* Nothing in `blend` says which of its parameters it writes. */
static const char *source =
    "#define I get_global_id(0)\n"
    "kernel void stir(global uint *to, global const uint *a, global const uint *b, uint k) {\n"
    "    to[I] = a[I] * 3 + b[I] + k;\n"
    "}\n"
    "kernel void blend(global uint *to, global uint *a, global uint *b, uint k) {\n"
    "    to[I] = (a[I] ^ b[I] >> 3) * 5 + k;\n"
    "}\n"
    "kernel void put(global uint *to, global const uint *a, global const uint *b, uint k) {\n"
    "    if (I == k % 64)\n"
    "        to[I] = a[I] + b[I];\n"
    "}\n"
    "kernel void mark(global uint *to, global const uint *a, global const uint *b, uint k) {\n"
    "    if (a[I] & k)\n"
    "        to[I] = a[I];\n"
    "}\n";

static cl_kernel stir, blend, put, mark;
static cl_mem weights, x, y, h[3];
static cl_uint frame[WORDS], result[WORDS], state[WORDS];
static FILE *files[3];

static void save(int file, const void *bytes, size_t size) {
    REQUIRE(fwrite(bytes, size, 1, files[file]) == 1);
}

static void go_over(size_t items, cl_kernel kernel, cl_mem to, cl_mem a, cl_mem b, cl_uint k) {
    SET_ARG(kernel, 0, to);
    SET_ARG(kernel, 1, a);
    SET_ARG(kernel, 2, b);
    SET_ARG(kernel, 3, k);
    launch(kernel, items);
}

#define go(...) go_over(WORDS, __VA_ARGS__)

static void up(cl_mem to, const void *bytes) {
    OK(clEnqueueWriteBuffer(queue, to, CL_TRUE, 0, BYTES, bytes, 0, NULL, NULL));
}

static void down(cl_mem from, void *bytes) {
    OK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, BYTES, bytes, 0, NULL, NULL));
}

static void *map(cl_mem buffer, cl_map_flags flags) {
    return MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, flags, 0, BYTES, 0, NULL, NULL);
}

static void unmap(cl_mem buffer, void *bytes) {
    OK(clEnqueueUnmapMemObject(queue, buffer, bytes, 0, NULL, NULL));
}

static void renew(cl_mem *buffer, cl_mem next) {
    OK(clReleaseMemObject(*buffer));
    *buffer = next;
}

static cl_mem half_of(cl_mem whole, size_t which) {
    cl_buffer_region region = {which * 4096, BYTES};
    return MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region);
}

/* The state that a frame leaves, given the frame in x. */
static cl_mem advance_state(cl_uint n) {
    if (is("swap")) {
        go(blend, h[(n + 1) % 2], h[n % 2], x, 1);
        return h[(n + 1) % 2];
    } else if (is("history")) {
        cl_mem last = h[(n + 2) % 3], older = h[(n + 1) % 3];
        go(stir, h[n % 3], x, weights, 1);
        go(blend, older, last, older, 1);
        return older;
    } else if (is("delayed")) {
        go(blend, h[n % 3], h[(n + 1) % 3], x, 1);
        return h[n % 3];
    } else if (is("fresh")) {
        cl_mem next = empty_buffer(BYTES);
        go(blend, next, h[0], x, 1);
        renew(&h[0], next);
    } else if (is("previous")) {
        cl_mem last = h[1];
        go(blend, h[0], x, last, 1);
        h[1] = x, x = last;
    } else if (is("host") || is("computed")) {
        for (int i = 0; i < WORDS && is("computed"); i++)
            state[i] ^= state[i] >> 7;
        up(h[0], state);
        save(1, state, BYTES);
        go(blend, h[1], h[0], x, 1);
        down(h[1], state);
        return h[1];
    } else if (is("within")) {
        go(blend, h[1], h[0], x, 1);
        down(h[1], state);
        up(h[0], state);
    } else if (is("scalar") || is("cache")) {
        save(1, &n, sizeof n);
        go(is("cache") ? put : blend, h[0], x, is("cache") ? weights : h[0], n);
    } else if (is("copy")) {
        OK(clEnqueueFillBuffer(queue, h[2], &(cl_uint){9}, 4, 0, BYTES, 0, NULL, NULL));
        go(blend, h[2], h[2], x, 1);
        go(blend, h[1], h[0], h[2], 1);
        OK(clEnqueueCopyBuffer(queue, h[1], h[0], 0, 0, BYTES, 0, NULL, NULL));
    } else if (is("constant")) {
        up(h[1], state);
        go(blend, h[1], h[1], x, 1);
        go(blend, h[0], h[0], h[1], 1);
    } else if (is("cleared") || is("cleared-some") || is("cleared-seen")) {
        /* With seed 1 the kernel seldom or never leaves anything to clear. */
        unmap(h[1], memset(map(h[1], CL_MAP_WRITE | (is("cleared-seen") ? CL_MAP_READ : 0)), 0, BYTES));
        go(mark, h[1], x, weights, 1);
        go(blend, h[0], h[1], x, 1);
    } else if (is("mapped-host")) {
        unmap(h[0], memcpy(map(h[0], CL_MAP_WRITE), state, BYTES));
        go(stir, h[1], h[0], x, 1);
        down(h[1], state);
        return h[1];
    } else if (is("mapped-part")) {
        cl_uint *words = map(h[0], CL_MAP_WRITE);
        words[5] = 0;
        unmap(h[0], words);
        go(blend, h[0], h[0], x, 1);
    } else if (is("offset")) {
        OK(clEnqueueCopyBuffer(queue, x, h[0], 0, 4 * n, 4, 0, NULL, NULL));
    } else if (is("echo")) {
        OK(clEnqueueWriteBuffer(queue, h[1], CL_TRUE, 0, 8, state, 0, NULL, NULL));
        go(stir, h[2], h[1], x, 1);
        OK(clEnqueueReadBuffer(queue, h[1], CL_TRUE, 0, 8, result, 0, NULL, NULL));
        go(blend, h[0], h[0], x, 1);
    } else if (is("peak")) {
        /* Of a few words that change, the host takes one thing that does not. */
        go(blend, h[1], x, weights, 1);
        OK(clEnqueueReadBuffer(queue, h[1], CL_TRUE, 0, 16, state, 0, NULL, NULL));
        go(blend, h[0], h[0], x, state[0] == 42 ? 4 : 3);
    } else if (is("level")) {
        /* The same, as the pattern of a fill. */
        go(blend, h[1], x, weights, 1);
        OK(clEnqueueReadBuffer(queue, h[1], CL_TRUE, 0, 16, state, 0, NULL, NULL));
        OK(clEnqueueFillBuffer(queue, h[2], &(cl_uint){state[0] == 42 ? 4 : 3}, 4, 0, BYTES, 0, NULL, NULL));
        go(blend, h[0], h[2], x, 1);
    } else if (is("dormant")) {
        /* No frame has the work-item that would change the state. */
        up(h[1], state);
        go_over(1, put, h[1], x, weights, 1);
        down(h[1], state);
        go(blend, h[0], h[1], x, 1);
    } else if (is("twins")) {
        up(h[0], state);
        go(blend, h[1], h[0], x, 1);
        go(blend, h[2], h[0], x, 1);
        down(h[1], state);
        down(h[2], result);
        return h[1];
    } else if (is("first-frame")) {
        if (n == 0)
            OK(clEnqueueCopyBuffer(queue, x, h[0], 0, 0, BYTES, 0, NULL, NULL));
        go(blend, h[0], h[0], x, 1);
    } else if (is("flag")) {
        cl_uint flag;
        OK(clEnqueueReadBuffer(queue, weights, CL_TRUE, 0, 4, &flag, 0, NULL, NULL));
        go(flag ? blend : stir, h[0], h[0], x, 1);
    } else {
        go_over(is("sizes") ? WORDS - n : WORDS, blend, h[0], h[0], x, 1);
        if (is("sometimes") && n == 3)
            go(put, h[0], x, weights, 1);
        if (is("poked") && n == 3)
            up(h[0], state);
    }
    return h[0];
}

static void step(cl_uint n) {
    if (is("fresh")) {
        renew(&x, buffer_of(frame, BYTES));
        renew(&y, empty_buffer(BYTES));
    } else if (is("maps") || is("host-pointer") || is("still")) {
        unmap(x, memcpy(map(x, CL_MAP_WRITE), frame, BYTES));
    } else if (!is("no-input") && !(is("dropped") && n == 3)) {
        up(x, frame);
    }
    if (is("key-frame") && n % 5 == 0)
        OK(clEnqueueCopyBuffer(queue, x, weights, 0, 0, BYTES, 0, NULL, NULL));
    if (is("stateless") || is("key-frame"))
        go(blend, y, x, weights, 7);
    else
        go(stir, y, advance_state(n), weights, 7);
    if (is("maps") || is("host-pointer")) {
        void *bytes = map(y, CL_MAP_READ);
        memcpy(result, bytes, BYTES);
        unmap(y, bytes);
    } else {
        down(y, result);
    }
    if (is("late"))
        up(h[0], result);
}

/* Frames overlap: the next is sent before this one runs, or the last is read after it has, or both. */
static void overlap(int seed, int count, int ahead, int behind) {
    cl_mem xs[] = {x, empty_buffer(BYTES)}, ys[] = {y, empty_buffer(BYTES)};
    for (int n = -ahead; n < count + behind; n++) {
        if (n + ahead < count) {
            noise(frame, BYTES, 1000 * seed + n + ahead);
            save(0, frame, BYTES);
            up(xs[(n + ahead) % 2], frame);
        }
        if (n >= 0 && n < count) {
            go(blend, h[0], h[0], xs[n % 2], 1);
            go(stir, ys[n % 2], h[0], weights, 7);
        }
        if (n >= behind) {
            down(ys[(n - behind) % 2], result);
            save(2, result, BYTES);
        }
    }
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    const char *names[] = {"in0", "in1", "out0"};
    for (int i = 0; i < 3; i++)
        REQUIRE(files[i] = fopen(names[i], "wb"));
    find_device();
    open_context();
    program = build(from_source(source), NULL);
    stir = MAKE(clCreateKernel, program, "stir");
    blend = MAKE(clCreateKernel, program, "blend");
    put = MAKE(clCreateKernel, program, "put");
    mark = MAKE(clCreateKernel, program, "mark");
    weights = seeded_buffer(state, 1), x = seeded_buffer(state, 2), y = empty_buffer(BYTES);
    for (int i = 0; i < 3; i++)
        h[i] = seeded_buffer(state, 3 + i);
    pattern(state, WORDS, 9);
    if (is("host-pointer")) {
        renew(&x, MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, pages(BYTES)));
        renew(&y, MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, pages(BYTES)));
    } else if (is("mapped-host")) {
        renew(&h[0], buffer_of(memset(state, 0, BYTES), BYTES));
    } else if (is("arena")) {
        cl_mem arena = buffer_of(pages(8192), 8192);
        x = half_of(arena, 0), h[0] = half_of(arena, 1);
    } else if (is("late")) {
        OK(clEnqueueFillBuffer(queue, h[0], &(cl_uint){9}, 4, 0, BYTES, 0, NULL, NULL));
        go_over(8, blend, h[0], h[0], weights, 1);
    } else if (is("warm-up")) {
        for (int i = 0; i < 9; i++)
            go_over(8, blend, h[0], h[0], x, 1);
        down(h[0], result);
    }
    if (strstr(argv[1], "cleared"))
        renew(&h[1], buffer_of(pages(BYTES), BYTES));
    if (is("ahead") || is("behind") || is("overlap"))
        return overlap(atoi(argv[2]), atoi(argv[3]), !is("behind"), !is("ahead")), 0;
    for (int n = 0; n < atoi(argv[3]); n++) {
        noise(frame, BYTES, 1000 * atoi(argv[2]) + n - (is("still") && n == 3));
        for (int i = 0; i < WORDS && atoi(argv[2]) == 1 && strstr(argv[1], "cleared"); i++)
            frame[i] &= is("cleared-some") && n % 3 == 1 ? ~0u : ~1u;
        step(n);
        save(0, frame, BYTES);
        save(2, result, BYTES);
    }
}
