/* Host memory that several commands use at once, and results that a first look gets wrong. */
#include "common.h"

static cl_uint model[WORDS], got[WORDS];

/* A second read lands on the first word of one that is still pending. */
static void overlapping_reads(cl_mem data) {
    cl_uint other = 77;
    OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, got, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, buffer_of(&other, 4), CL_FALSE, 0, 4, got, 0, NULL, NULL));
    OK(clFinish(queue));
    model[0] = other;
    verify("both", got, model, BYTES);
}

/* A read fills a map, which is unmapped with no wait in between. */
static void read_into_map(cl_mem data, cl_mem second, void *map) {
    OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 0, BYTES, map, 0, NULL, NULL));
    OK(clEnqueueUnmapMemObject(queue, second, map, 0, NULL, NULL));
    verify_buffer("second", second, model, BYTES);
}

/* The kernel writes through a const parameter, and the program looks through a writable map. */
static void cast_away_const(void) {
    cl_kernel sly = kernel_from(FAULT_PRELUDE "kernel void sly(global const uint *data) {\n"
                                              "    ((global uint *)data)[0] = 7 + FAULT;\n"
                                              "}\n",
                                "sly");
    cl_mem data = empty_buffer(4);
    SET_ARG(sly, 0, data);
    launch(sly, 1);
    cl_uint want = 7, *map = MAKE(clEnqueueMapBuffer, queue, data, CL_TRUE,
                                  CL_MAP_READ | CL_MAP_WRITE, 0, 4, 0, NULL, NULL);
    verify("sly", map, &want, 4);
    OK(clEnqueueUnmapMemObject(queue, data, map, 0, NULL, NULL));
    OK(clFinish(queue));
}

/* On a CPU this result is the same in every run within one process, and differs between two. */
static void address_of_code(void) {
    cl_kernel leak = kernel_from("constant int table[4] = {1, 2, 3, 4};\n"
                                 "kernel void leak(global ulong *out) { *out = (ulong)table >> 32; }\n",
                                 "leak");
    cl_mem out = empty_buffer(8);
    SET_ARG(leak, 0, out);
    launch(leak, 1);
    OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, 8, got, 0, NULL, NULL));
}

/* The program writes one word of fine-grained SVM while a kernel is busy with others. */
static void write_beside_kernel(void) {
    cl_ulong kinds = device_number(CL_DEVICE_SVM_CAPABILITIES);
    NEED(kinds & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM");
    cl_uint *shared = clSVMAlloc(context, CL_MEM_SVM_FINE_GRAIN_BUFFER, 2 * BYTES, 0);
    memset(shared, 0, 2 * BYTES);
    OK(clSetKernelArgSVMPointer(carry, 0, shared));
    SET_ARG(carry, 1, 1u);
    launch(carry, WORDS);
    shared[WORDS] = 9;
    OK(clFinish(queue));
    REQUIRE(shared[0] == 1);
}

int main(void) {
    start();
    if (is("const")) {
        cast_away_const();
        return 0;
    }
    cl_mem data = seeded_buffer(model, 1), second = empty_buffer(BYTES);
    void *map = is("into-map") ? MAKE(clEnqueueMapBuffer, queue, second, CL_TRUE, CL_MAP_WRITE, 0,
                                      BYTES, 0, NULL, NULL)
                               : NULL;
    run(advance, data, 5, model);
    if (is("overlap")) {
        overlapping_reads(data);
    } else if (is("into-map")) {
        read_into_map(data, second, map);
    } else {
        verify_buffer("plain", data, model, BYTES);
        if (is("address"))
            address_of_code();
        else if (is("beside"))
            write_beside_kernel();
        else
            UNKNOWN_VARIANT();
    }
}
