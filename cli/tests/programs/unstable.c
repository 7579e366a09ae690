/* One result that is not a function of the inputs, and one that is. */
#include "common.h"
#include <malloc.h>

static void uninitialised(void) {
    enum { SIZE = 16384 };
    static cl_uint got[SIZE / 4];
    cl_uint model[WORDS];
    pattern(model, WORDS, 1);
    /* A CPU driver's fresh memory now holds bytes that a replay's will not. */
    mallopt(M_PERTURB, 0x4d);
    cl_mem data = empty_buffer(SIZE);
    OK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, model, 0, NULL, NULL));
    mallopt(M_PERTURB, 0);
    run(carry, data, 5, model);
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, SIZE, got, 0, NULL, NULL));
    verify("written part", got, model, BYTES);
    NEED(got[SIZE / 8] != 0, "dirty fresh memory");
}

/* Long enough that two runs on several cores never take the same order. */
static void atomics(void) {
    enum { ITEMS = 1 << 20 };
    cl_kernel race = kernel_from("kernel void race(global uint *next, global uint *order) {\n"
                                 "    order[atomic_inc(next)] = get_global_id(0);\n"
                                 "}\n",
                                 "race");
    cl_uint *got = malloc(ITEMS * 4);
    cl_mem order = empty_buffer(ITEMS * 4);
    SET_ARG(race, 0, buffer_of(&(cl_uint){0}, 4));
    SET_ARG(race, 1, order);
    OK(clEnqueueNDRangeKernel(queue, race, 1, NULL, XYZ(ITEMS, 1, 1), XYZ(64, 1, 1), 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, order, CL_TRUE, 0, ITEMS * 4, got, 0, NULL, NULL));
    cl_ulong sum = 0;
    for (size_t i = 0; i < ITEMS; i++)
        sum += got[i];
    REQUIRE(sum == (cl_ulong)ITEMS * (ITEMS - 1) / 2);
}

int main(void) {
    start();
    if (is("uninitialised"))
        uninitialised();
    else if (is("atomics"))
        atomics();
    else
        UNKNOWN_VARIANT();
    round_trip(advance, 2);
}
