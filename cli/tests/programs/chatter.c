/* Four threads that make 2,000 calls each, all at once. */
#include "common.h"

static pthread_barrier_t ready;

static void *chatter(void *kernel) {
    pthread_barrier_wait(&ready);
    for (cl_uint i = 0; i < 2000; i++)
        SET_ARG(kernel, 1, i);
    return NULL;
}

int main(void) {
    start();
    pthread_t threads[4];
    pthread_barrier_init(&ready, NULL, COUNT(threads));
    for (size_t i = 0; i < COUNT(threads); i++)
        threads[i] = spawn(chatter, MAKE(clCreateKernel, program, "advance"));
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}
