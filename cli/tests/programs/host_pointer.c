/* Buffers over the program's own memory. */
#include "common.h"

static atomic_int destroyed;

static void CL_CALLBACK on_destroyed(cl_mem buffer, void *host) {
    revoke_pages(host, BYTES);
    destroyed = 1;
}

static cl_mem wrap(cl_uint *host, cl_uint *model, cl_uint seed) {
    pattern(host, WORDS, seed);
    pattern(model, WORDS, seed);
    return MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, host);
}

/* On a zero-copy device a kernel can tell how the host's pointer is aligned. */
static void alignment(void) {
    cl_kernel address = kernel_from(FAULT_PRELUDE "kernel void address(global uint *data) {\n"
                                                  "    data[0] = (size_t)data % 128 + FAULT;\n"
                                                  "}\n",
                                    "address");
    const size_t offsets[] = {0, 4, 64};
    for (size_t i = 0; i < COUNT(offsets); i++) {
        cl_uint model[WORDS], *host = pages(2 * BYTES) + offsets[i];
        cl_mem data = wrap(host, model, 1);
        SET_ARG(address, 0, data);
        launch(address, 1);
        cl_uint *view =
            MAKE(clEnqueueMapBuffer, queue, data, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, NULL, NULL);
        REQUIRE(view == host && QUERY(void *, clGetMemObjectInfo, data, CL_MEM_HOST_PTR) == host);
        REQUIRE(view[0] == offsets[i] || view[0] == 0);
        printf("offset %zu is seen as %u\n", offsets[i], view[0]);
        OK(clEnqueueUnmapMemObject(queue, data, view, 0, NULL, NULL));
    }
    OK(clFinish(queue));
}

/* The buffer is released while commands still need it, and its memory goes when it does. */
static void lifetime(void) {
    cl_uint model[WORDS], *host = pages(BYTES);
    cl_mem data = wrap(host, model, 1), kept = empty_buffer(BYTES);
    OK(clSetMemObjectDestructorCallback(data, on_destroyed, host));
    cl_event gate = MAKE(clCreateUserEvent, context);
    OK(clReleaseEvent(run_on(queue, advance, data, 5, gate)));
    advance_on_host(model, WORDS, 5);
    OK(clEnqueueCopyBuffer(queue, data, kept, 0, 0, BYTES, 0, NULL, NULL));
    OK(clReleaseMemObject(data));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clReleaseKernel(advance));
    OK(clFinish(queue));
    await_flag(&destroyed);
    run(carry, kept, 6, model);
    verify_buffer("kept", kept, model, BYTES);
}

/* One address backs two buffers in turn, and is unreadable after each release. */
static void address_reused(void) {
    cl_uint model[WORDS], *host = pages(BYTES);
    for (cl_uint seed = 1; seed <= 2; seed++) {
        REQUIRE(mprotect(host, BYTES, PROT_READ | PROT_WRITE) == 0);
        cl_mem data = wrap(host, model, seed);
        run(advance, data, seed, model);
        verify_buffer("reused", data, model, BYTES);
        OK(clFinish(queue));
        OK(clReleaseMemObject(data));
        revoke_pages(host, BYTES);
    }
    round_trip(carry, 3);
}

/* The fault comes before the host's second write, which must not paint over it. */
static void without_map(void) {
    NEED_ZERO_COPY();
    cl_uint model[WORDS], *host = pages(BYTES);
    cl_mem data = wrap(host, model, 1);
    host[0] = model[0] = 11;
    run(advance, data, 5, model);
    OK(clFinish(queue));
    host[WORDS - 2] = model[WORDS - 2] = 22;
    run(carry, data, 6, model);
    verify_buffer("unmapped", data, model, BYTES);
}

static void with_map(void) {
    cl_uint model[WORDS], *host = fenced(BYTES);
    cl_mem data = wrap(host, model, 1);
    run(advance, data, 5, model);
    void *view = MAKE(clEnqueueMapBuffer, queue, data, CL_TRUE, CL_MAP_WRITE, 0, 32, 0, NULL, NULL);
    host[1] = model[1] = 11;
    OK(clEnqueueUnmapMemObject(queue, data, view, 0, NULL, NULL));
    run(carry, data, 6, model);
    /* Reading a buffer into its own host memory is the other lawful way to bring that up to date. */
    OK(clFinish(queue));
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    verify("own memory", host, model, BYTES);
}

int main(void) {
    start();
    if (is("alignment"))
        alignment();
    else if (is("lifetime"))
        lifetime();
    else if (is("address-reused"))
        address_reused();
    else if (is("without-map"))
        without_map();
    else if (is("with-map"))
        with_map();
    else
        UNKNOWN_VARIANT();
}
