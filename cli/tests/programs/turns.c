/* One thread writes a buffer and another reads it, in turns. The reader makes far more calls, so its
 * lane is drained far more often. */
#include "common.h"

enum { TURNS = 200 };
static pthread_barrier_t turn;
static cl_uint model[WORDS];

static void *write_each_turn(void *data) {
    for (cl_uint i = 0; i < TURNS; i++) {
        pattern(model, WORDS, i);
        OK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, model, 0, NULL, NULL));
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    return NULL;
}

int main(void) {
    start();
    round_trip(advance, 1);
    cl_mem data = empty_buffer(BYTES);
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t writer = spawn(write_each_turn, data);
    for (int i = 0; i < TURNS; i++) {
        cl_uint got[WORDS];
        pthread_barrier_wait(&turn);
        for (cl_uint j = 0; j < 300; j++)
            SET_ARG(advance, 1, j);
        OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, got, 0, NULL, NULL));
        pthread_barrier_wait(&turn);
    }
    pthread_join(writer, NULL);
}
