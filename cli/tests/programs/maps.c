/* Buffers that the program fills or reads through maps. */
#include "common.h"

static cl_mem data;

static cl_uint *map(cl_map_flags flags, size_t first, size_t count) {
    return MAKE(clEnqueueMapBuffer, queue, data, CL_TRUE, flags, first * 4, count * 4, 0, NULL,
                NULL);
}

static void unmap(void *view) { OK(clEnqueueUnmapMemObject(queue, data, view, 0, NULL, NULL)); }

int main(void) {
    start();
    cl_uint model[WORDS], *view;
    data = seeded_buffer(model, 1);

    if (is("write")) {
        /* The map covers the word that takes the fault, and the host leaves that word alone. */
        run(advance, data, 5, model);
        view = map(CL_MAP_WRITE, 0, WORDS);
        view[3] = model[3] = 33;
        view[WORDS - 2] = model[WORDS - 2] = 44;
        unmap(view);
        run(carry, data, 6, model);
    } else if (is("system-call")) {
        int ends[2];
        pattern(model, WORDS, 2);
        REQUIRE(pipe(ends) == 0 && write(ends[1], model, BYTES) == BYTES);
        view = map(CL_MAP_WRITE, 0, WORDS);
        REQUIRE(read(ends[0], view, BYTES) == BYTES);
        unmap(view);
        run(advance, data, 5, model);
    } else if (is("several")) {
        cl_uint *low = map(CL_MAP_WRITE, 0, 16), *high = map(CL_MAP_WRITE, 48, 16);
        cl_uint *once = map(CL_MAP_READ, 16, 32), *twice = map(CL_MAP_READ, 16, 32);
        low[15] = model[15] = once[0] + 1;
        unmap(once);
        high[0] = model[48] = twice[31] + 2;
        unmap(high);
        low[0] = model[0] = twice[1] + 3;
        unmap(twice);
        unmap(low);
        run(advance, data, 5, model);
    } else if (is("invalidate")) {
        run(advance, data, 5, model);
        /* The first half is written with the values that it already had. */
        pattern(model + 24, 16, 3);
        view = map(CL_MAP_WRITE_INVALIDATE_REGION, 8, 32);
        memcpy(view, model + 8, 32 * 4);
        unmap(view);
        run(carry, data, 6, model);
    } else if (is("result")) {
        run(advance, data, 5, model);
        view = map(CL_MAP_READ, 32, 32);
        verify("mapped", view, model + 32, 32 * 4);
        unmap(view);
        OK(clFinish(queue));
        return 0;
    } else if (is("pinned")) {
        /* Mapped for good, and used as the host's side of a write and a read. */
        cl_mem pinned = MAKE(clCreateBuffer, context, CL_MEM_ALLOC_HOST_PTR, BYTES, NULL);
        view = MAKE(clEnqueueMapBuffer, queue, pinned, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0,
                    BYTES, 0, NULL, NULL);
        pattern(view, WORDS, 4);
        pattern(model, WORDS, 4);
        OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 0, BYTES, view, 0, NULL, NULL));
        run(advance, data, 5, model);
        OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, view, 0, NULL, NULL));
        verify("pinned", view, model, BYTES);
        return 0;
    } else {
        UNKNOWN_VARIANT();
    }
    verify_buffer("read", data, model, BYTES);
}
