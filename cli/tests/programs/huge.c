/* A buffer of more than 4 GiB, with a kernel and a result beyond that mark. Nearly all of it is zeros. */
#include "common.h"

int main(void) {
    const size_t far = (4ull << 30) + (1 << 20);
    start();
    NEED(device_number(CL_DEVICE_MAX_MEM_ALLOC_SIZE) >= far + BYTES, "room for a buffer of 4 GiB");
    char *host = mmap(NULL, far + BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(host != MAP_FAILED);
    madvise(host, far, MADV_HUGEPAGE);
    cl_uint model[WORDS];
    pattern(model, WORDS, 1);
    memcpy(host + far, model, BYTES);
    cl_mem whole = empty_buffer(far + BYTES);
    OK(clEnqueueWriteBuffer(queue, whole, CL_TRUE, 0, far + BYTES, host, 0, NULL, NULL));
    cl_mem end = MAKE(clCreateSubBuffer, whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){far, BYTES});
    run(advance, end, 5, model);
    cl_uint got[WORDS];
    OK(clEnqueueReadBuffer(queue, whole, CL_TRUE, far, BYTES, got, 0, NULL, NULL));
    verify("the end", got, model, BYTES);
}
