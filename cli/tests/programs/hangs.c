/* Waits in clFinish for the kernel `advance`, which cannot run until the test lets it. */
#include "common.h"

static void *open_gate(void *gate) {
    pause_for_test();
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    return NULL;
}

int main(void) {
    start();
    round_trip(carry, 1);
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 2);
    cl_event gate = MAKE(clCreateUserEvent, context);
    run_on(queue, advance, data, 5, gate);
    advance_on_host(model, WORDS, 5);
    pthread_t opener = spawn(open_gate, gate);
    OK(clFinish(queue));
    pthread_join(opener, NULL);
    verify_buffer("released", data, model, BYTES);
}
