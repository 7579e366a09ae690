/* 400 launches of three kernels over buffers that come and go. A build with -DFAULT=N gets one of them
 * wrong: 1 a word of launch 257, 2 also every launch of `halve`, 3 crashes there, 4 hangs there.
 * With "pauses", it waits for a line of input before launches 100 and 110. */
#include "common.h"

static const char *const SOURCE =
    "#ifndef FAULT\n#define FAULT 0\n#endif\n"
    "kernel void stir(uint turn, global const uint *in, global uint *out) {\n"
    "    size_t i = get_global_id(0);\n"
    "    out[i] = in[i] * 5 + turn + (FAULT && turn == 257 && i == 9);\n"
    "    if (FAULT == 3 && turn == 257) *(volatile global uint *)(size_t)(in[0] & 8) = 1;\n"
    "    while (FAULT == 4 && turn == 257) ((volatile global uint *)out)[i]++;\n"
    "}\n"
    "kernel void halve(global float *x) { x[get_global_id(0)] *= FAULT == 2 ? 0.50000006f : 0.5f; }\n";

int main(void) {
    start();
    cl_program own = build(from_source(SOURCE), NULL);
    cl_kernel stir = MAKE(clCreateKernel, own, "stir"), halve = MAKE(clCreateKernel, own, "halve");
    cl_uint model[WORDS], side_model[WORDS];
    float floats[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        floats[i] = 1e30f + i * 1e28f;
    cl_mem data = seeded_buffer(model, 1), side = seeded_buffer(side_model, 2), halves = buffer_of(floats, BYTES);
    /* Only the first launch needs this much memory. */
    void *ballast = malloc(4 << 20);
    noise(ballast, 4 << 20, 1);
    cl_mem heavy = buffer_of(ballast, 4 << 20);
    run(carry, heavy, 1, ballast);
    OK(clReleaseMemObject(heavy));
    SET_ARG(halve, 0, halves);
    for (cl_uint turn = 1; turn < 400; turn++) {
        if (is("pauses") && (turn == 100 || turn == 110)) {
            printf("before %u\n", turn);
            fflush(stdout);
            REQUIRE(getchar() == '\n');
        }
        if (turn % 10 == 0) {
            launch(halve, WORDS);
        } else if (turn % 10 == 5) {
            run(carry, side, turn, side_model);
        } else {
            cl_mem next = empty_buffer(BYTES);
            SET_ARG(stir, 0, turn);
            SET_ARG(stir, 1, data);
            SET_ARG(stir, 2, next);
            launch(stir, WORDS);
            for (size_t i = 0; i < WORDS; i++)
                model[i] = model[i] * 5 + turn;
            OK(clReleaseMemObject(data));
            data = next;
        }
    }
    verify_buffer("data", data, model, BYTES);
    verify_buffer("side", side, side_model, BYTES);
    OK(clEnqueueReadBuffer(queue, halves, CL_TRUE, 0, BYTES, floats, 0, NULL, NULL));
}
