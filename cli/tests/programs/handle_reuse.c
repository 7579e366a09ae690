/* One thread makes buffers while another uses and releases them, so handles come round again. */
#include "common.h"

enum { ROUNDS = 300 };
static int work[2], room[2];

static void *consume(void *unused) {
    for (cl_uint round = 0; round < ROUNDS; round++) {
        cl_mem data;
        cl_uint model[WORDS], got[WORDS];
        REQUIRE(read(work[0], &data, sizeof data) == sizeof data);
        pattern(model, WORDS, round);
        run(advance, data, round, model);
        OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, got, 0, NULL, NULL));
        compare("round", got, model, BYTES);
        /* The next buffer is made while this one is being released. */
        REQUIRE(write(room[1], "", 1) == 1);
        OK(clReleaseMemObject(data));
    }
    return NULL;
}

int main(void) {
    start();
    REQUIRE(pipe(work) == 0 && pipe(room) == 0 && write(room[1], "..", 2) == 2);
    pthread_t consumer = spawn(consume, NULL);
    cl_mem made[ROUNDS];
    int reused = 0;
    for (cl_uint round = 0; round < ROUNDS; round++) {
        cl_uint model[WORDS];
        REQUIRE(read(room[0], model, 1) == 1);
        made[round] = seeded_buffer(model, round);
        REQUIRE(write(work[1], &made[round], sizeof(cl_mem)) == sizeof(cl_mem));
        for (cl_uint earlier = 0; earlier < round; earlier++)
            reused |= made[earlier] == made[round];
    }
    pthread_join(consumer, NULL);
    NEED(reused, "reuse of handles");
    puts("handles were reused");
}
