/* Memory that a driver lends to the program, and that has held other things before. */
#include "common.h"

#include <malloc.h>

enum { SIZE = 100000, HALF = 50004 };

/* Leaves the heap full of a secret, where PoCL will find its next buffer. */
static void litter(void) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    char *volatile pieces[600];
    for (size_t n = 0; n < COUNT(pieces); n++) {
        pieces[n] = malloc(30000);
        for (int i = 0; i < 30000; i += 8)
            memcpy(pieces[n] + i, "SECRET!!", 8);
    }
    for (size_t n = 0; n + 1 < COUNT(pieces); n++)
        free(pieces[n]);
}

static void *map(cl_mem buffer, cl_map_flags flags) {
    return MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, flags, 0, SIZE, 0, NULL, NULL);
}

static void unmap(cl_mem buffer, void *pointer) {
    OK(clEnqueueUnmapMemObject(queue, buffer, pointer, 0, NULL, NULL));
}

/* Tells the test that there was something to leak. */
static void look(const void *memory) {
    fprintf(stderr, memmem(memory, SIZE, "SECRET!!", 8) ? "littered\n" : "clean\n");
}

static void advance_and_verify(cl_mem buffer, cl_uint *model, size_t size) {
    run(advance, buffer, 5, model);
    verify_buffer("buffer", buffer, model, size);
}

static void fine_grained(cl_uint *model) {
    NEED(device_number(CL_DEVICE_SVM_CAPABILITIES) & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM");
    cl_uint *shared = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, SIZE, 0);
    look(shared);
    memcpy(shared, model, HALF);
    OK(clSetKernelArgSVMPointer(advance, 0, shared));
    SET_ARG(advance, 1, 5);
    launch(advance, WORDS);
    OK(clFinish(queue));
    advance_on_host(model, WORDS, 5);
    verify("shared", shared, model, HALF);
}

/* Each new buffer gets nearly the bytes that the last one had at the same address. */
static void recycled(cl_uint *model) {
    for (int frame = 0; frame < 4; frame++) {
        pattern(model, SIZE / 4, 1);
        model[SIZE / 4 - 1] = model[1000] = frame;
        cl_mem buffer = frame ? empty_buffer(SIZE) : buffer_of(model, SIZE);
        if (frame) {
            void *mapped = map(buffer, CL_MAP_WRITE);
            unmap(buffer, memcpy(mapped, model, SIZE));
        }
        advance_and_verify(buffer, model, SIZE);
        OK(clReleaseMemObject(buffer));
    }
}

int main(void) {
    static cl_uint model[SIZE / 4];
    start();
    pattern(model, SIZE / 4, 1);
    litter();
    if (is("fine-grained") || is("recycled")) {
        (is("recycled") ? recycled : fine_grained)(model);
        return 0;
    }
    cl_mem buffer = empty_buffer(SIZE);
    if (is("after-kernel")) {
        OK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, model, 0, NULL, NULL));
        run(carry, buffer, 1, model);
    }
    cl_uint *mapped = map(buffer, is("read-write") ? CL_MAP_READ | CL_MAP_WRITE : CL_MAP_WRITE);
    look(mapped);
    size_t size = is("whole") ? SIZE : HALF;
    if (is("after-kernel"))
        memcpy(mapped + WORDS, model + WORDS, size - BYTES);
    else
        memcpy(mapped, model, size);
    for (int i = 13000; is("scattered") && i < SIZE / 4; i += 100)
        mapped[i] = i;
    unmap(buffer, mapped);
    if (is("twice")) {
        mapped = map(buffer, CL_MAP_WRITE);
        mapped[7] = model[7] = 0;
        unmap(buffer, mapped);
    }
    advance_and_verify(buffer, model, size);
}
