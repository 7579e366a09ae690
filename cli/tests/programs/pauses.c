/* One launch, a pause in which the test does its worst, then 32 MiB of uploads, 50,000 small calls
 * (or, with `few`, 500) and a second launch. */
#include "common.h"

int main(void) {
    start();
    round_trip(advance, 1);
    pause_for_test();
    enum { SIZE = 1 << 20 };
    void *bulk = malloc(SIZE);
    cl_mem target = empty_buffer(SIZE);
    for (int i = 0; i < 32; i++) {
        noise(bulk, SIZE, i);
        OK(clEnqueueWriteBuffer(queue, target, CL_TRUE, 0, SIZE, bulk, 0, NULL, NULL));
    }
    verify_buffer("bulk", target, bulk, SIZE);
    for (cl_uint i = 0; i < (is("few") ? 500 : 50000); i++)
        SET_ARG(advance, 1, i);
    round_trip(advance, 2);
    puts("the end");
}
