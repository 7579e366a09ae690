/* Shared virtual memory. */
#include "common.h"

static cl_uint model[WORDS];
static atomic_int freed;

static void *allocate(cl_svm_mem_flags flags, size_t size) {
    void *memory = clSVMAlloc(context, CL_MEM_READ_WRITE | flags, size, 0);
    REQUIRE(memory);
    return memory;
}

static void map(void *memory, cl_map_flags flags, size_t size) {
    OK(clEnqueueSVMMap(queue, CL_TRUE, flags, memory, size, 0, NULL, NULL));
}

static void unmap(void *memory) { OK(clEnqueueSVMUnmap(queue, memory, 0, NULL, NULL)); }

static void run_at(cl_kernel kernel, cl_uint *data, cl_uint add) {
    OK(clSetKernelArgSVMPointer(kernel, 0, data));
    SET_ARG(kernel, 1, add);
    launch(kernel, WORDS);
    advance_on_host(model, WORDS, add);
}

static void verify_mapped(cl_uint *data, const cl_uint *want, size_t size) {
    map(data, CL_MAP_READ, size);
    verify("mapped", data, want, size);
    unmap(data);
    OK(clFinish(queue));
}

static void interior(void) {
    cl_uint *base = allocate(0, 3 * BYTES), *data = base + WORDS;
    map(data, CL_MAP_WRITE, BYTES);
    memcpy(data, model, BYTES);
    unmap(data);
    run_at(advance, data, 5);
    verify_mapped(data + 32, model + 32, BYTES - 32 * 4);
    clSVMFree(context, base);
}

/* A list that runs back and forth between two allocations, of which the kernel is given one. */
static void linked(int fine) {
    struct node {
        struct node *next;
        cl_ulong value;
    };
    cl_kernel walk = kernel_from(FAULT_PRELUDE
                                 "kernel void walk(global ulong *node, global uint *sum) {\n"
                                 "    for (*sum = FAULT; node; node = (global ulong *)node[0])\n"
                                 "        *sum += node[1];\n"
                                 "}\n",
                                 "walk");
    cl_svm_mem_flags flags = fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0;
    size_t size = 4 * sizeof(struct node);
    struct node *even = allocate(flags, size), *odd = allocate(flags, size);
    cl_uint *sum = allocate(flags, 4), want = 0;
    if (!fine) {
        map(even, CL_MAP_WRITE, size);
        map(odd, CL_MAP_WRITE, size);
    }
    for (int i = 0; i < 4; i++) {
        even[i] = (struct node){&odd[i], 10 + i};
        odd[i] = (struct node){i < 3 ? &even[i + 1] : NULL, 200 + i};
        want += 210 + 2 * i;
    }
    if (!fine) {
        unmap(even);
        unmap(odd);
    }
    OK(clSetKernelArgSVMPointer(walk, 0, even));
    OK(clSetKernelArgSVMPointer(walk, 1, sum));
    OK(clSetKernelExecInfo(walk, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof odd, &odd));
    launch(walk, 1);
    verify_mapped(sum, &want, 4);
}

/* No call moves any data. The fault comes before the host's second write. */
static void fine_grained(void) {
    cl_uint *data = allocate(CL_MEM_SVM_FINE_GRAIN_BUFFER, BYTES);
    memcpy(data, model, BYTES);
    run_at(advance, data, 5);
    OK(clFinish(queue));
    data[WORDS - 2] = model[WORDS - 2] = 22;
    run_at(carry, data, 6);
    OK(clFinish(queue));
    verify("direct", data, model, BYTES);
    memset(data, 0xee, BYTES);
    clSVMFree(context, data);
}

static void CL_CALLBACK free_all(cl_command_queue from, cl_uint count, void **all, void *user) {
    for (cl_uint i = 0; i < count; i++)
        clSVMFree(context, all[i]);
    freed = 1;
}

static void commands(void) {
    cl_uint *first = allocate(0, BYTES), *second = allocate(0, 2 * BYTES), got[WORDS], word = 77;
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, first, model, BYTES, 0, NULL, NULL));
    OK(clEnqueueSVMMemFill(queue, first + 8, &word, 4, 8, 0, NULL, NULL));
    model[8] = model[9] = word;
    OK(clEnqueueSVMMigrateMem(queue, 2, (const void *[]){first, second + WORDS},
                              (size_t[]){0, BYTES}, 0, 0, NULL, NULL));
    run_at(advance, first, 5);
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, second + WORDS, first, BYTES, 0, NULL, NULL));
    OK(clEnqueueSVMFree(queue, 1, (void *[]){first}, NULL, NULL, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, got, second + WORDS, BYTES, 0, NULL, NULL));
    OK(clEnqueueSVMFree(queue, 1, (void *[]){second}, free_all, NULL, 0, NULL, NULL));
    OK(clFinish(queue));
    await_flag(&freed);
    verify("copied", got, model, BYTES);
}

/* A buffer over SVM shares its storage. */
static void under_buffer(void) {
    cl_uint *data = allocate(0, BYTES);
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, data, model, BYTES, 0, NULL, NULL));
    cl_mem buffer = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, BYTES, data);
    run_at(advance, data, 5);
    OK(clFinish(queue));
    verify_buffer("buffer", buffer, model, BYTES);
}

int main(void) {
    start();
    cl_ulong kinds = device_number(CL_DEVICE_SVM_CAPABILITIES);
    NEED(kinds & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, "SVM");
    if (strstr(variant, "fine"))
        NEED(kinds & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM");
    pattern(model, WORDS, 1);
    if (is("interior"))
        interior();
    else if (is("linked") || is("linked-fine"))
        linked(is("linked-fine"));
    else if (is("fine"))
        fine_grained();
    else if (is("commands"))
        commands();
    else if (is("under-buffer"))
        under_buffer();
    else
        UNKNOWN_VARIANT();
}
