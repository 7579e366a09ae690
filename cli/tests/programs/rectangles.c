/* Rectangles of a 4x4x4 buffer, "packed" (zero pitches) or "padded". The host's memory ends with
 * its last row, and its padding holds what no replay can know. */
#include "common.h"

int main(void) {
    start();
    REQUIRE(is("packed") || is("padded"));
    /* 3x2x2 words at (1, 2, 2): the corner that holds the last word. */
    const size_t *corner = XYZ(4, 2, 2), *region = XYZ(12, 2, 2);
    const size_t *origin = is("padded") ? XYZ(4, 1, 1) : XYZ(0, 0, 0);
    size_t row = is("padded") ? 20 : 12, slice = is("padded") ? 80 : 24;
    size_t row_given = is("padded") ? row : 0, slice_given = is("padded") ? slice : 0;
    size_t first = origin[2] * slice + origin[1] * row + origin[0], size = first + slice + row + 12;
    char *in = fenced(size), *out = fenced(size), *before = malloc(size);
    noise(in, size, getpid());
    noise(out, size, getpid() + 1);
    memcpy(before, out, size);

    cl_uint model[WORDS], unused[WORDS];
    cl_mem data = seeded_buffer(model, 1), copy = seeded_buffer(unused, 2);
    for (size_t z = 0; z < 2; z++)
        for (size_t y = 0; y < 2; y++) {
            cl_uint *words = model + (z + 2) * 16 + (y + 2) * 4 + 1;
            pattern(words, 3, 10 + z * 2 + y);
            memcpy(in + first + z * slice + y * row, words, 12);
        }
    OK(clEnqueueWriteBufferRect(queue, data, CL_FALSE, corner, origin, region, 16, 64, row_given,
                                slice_given, in, 0, NULL, NULL));
    run(advance, data, 5, model);
    OK(clEnqueueCopyBufferRect(queue, data, copy, corner, XYZ(0, 0, 0), region, 16, 64, 0, 0, 0,
                               NULL, NULL));
    OK(clEnqueueReadBufferRect(queue, copy, CL_FALSE, XYZ(0, 0, 0), origin, region, 0, 0, row_given,
                               slice_given, out, 0, NULL, NULL));
    OK(clFinish(queue));
    for (size_t z = 0; z < 2; z++)
        for (size_t y = 0; y < 2; y++) {
            size_t at = first + z * slice + y * row;
            verify("row", out + at, model + (z + 2) * 16 + (y + 2) * 4 + 1, 12);
            memcpy(before + at, out + at, 12);
        }
    compare("padding", out, before, size);
}
