/* Four threads make calls for some 50 ms. After each call, its thread counts it in the file "counts",
 * which outlives a SIGKILL. */
#include "common.h"

#include <fcntl.h>

enum { THREADS = 4, CALLS = 4000, BULK = 256 << 10 };

static volatile uint32_t *counts;

static void *work(void *number) {
    uintptr_t thread = (uintptr_t)number;
    cl_kernel kernel = MAKE(clCreateKernel, program, "advance");
    void *bulk = malloc(BULK);
    for (cl_uint call = 0; call < CALLS; call++) {
        OK(clSetKernelArg(kernel, 1, sizeof call, &(cl_uint){1000000 * (thread + 1) + call}));
        counts[thread] = call + 1;
        /* These fill each lane twice over. */
        if (call % 250 == 0) {
            noise(bulk, BULK, 1 + thread * CALLS + call);
            OK(clReleaseMemObject(buffer_of(bulk, BULK)));
            usleep(500);
        }
    }
    return NULL;
}

int main(void) {
    int file = open("counts", O_RDWR | O_CREAT | O_TRUNC, 0600);
    REQUIRE(!ftruncate(file, THREADS * sizeof *counts));
    counts = mmap(NULL, THREADS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    start();
    round_trip(advance, 1);
    fprintf(stderr, "paused %d.\n", getpid());
    getchar();
    pthread_t threads[THREADS];
    for (uintptr_t thread = 0; thread < THREADS; thread++)
        threads[thread] = spawn(work, (void *)thread);
    for (int thread = 0; thread < THREADS; thread++)
        pthread_join(threads[thread], NULL);
    /* The test decides how it ends. */
    getchar();
}
