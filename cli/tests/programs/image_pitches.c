/* An 8x8 image that goes in and comes out "packed" (zero pitches), "padded", or through a "map".
 * Padding holds what no replay can know, and the last row has none. */
#include "common.h"

enum { SIDE = 8, ROW = SIDE * 4 };

static char *map(cl_mem image, cl_map_flags flags, size_t *pitch) {
    return MAKE(clEnqueueMapImage, queue, image, CL_TRUE, flags, XYZ(0, 0, 0), XYZ(SIDE, SIDE, 1),
                pitch, NULL, 0, NULL, NULL);
}

int main(void) {
    start();
    NEED_IMAGES();
    REQUIRE(is("packed") || is("padded") || is("map"));
    const size_t *origin = XYZ(0, 0, 0), *region = XYZ(SIDE, SIDE, 1);
    size_t pitch = is("padded") ? ROW + 12 : ROW, given = is("padded") ? pitch : 0;
    size_t size = (SIDE - 1) * pitch + ROW;
    char *in = fenced(size), *out = fenced(size);
    noise(in, size, getpid());
    noise(out, size, getpid() + 1);
    cl_uint model[WORDS];
    pattern(model, WORDS, 1);
    cl_mem image = image_2d(CL_MEM_READ_WRITE, SIDE, SIDE, 0, NULL), data = empty_buffer(BYTES);

    if (is("map"))
        in = map(image, CL_MAP_WRITE_INVALIDATE_REGION, &pitch);
    for (size_t y = 0; y < SIDE; y++)
        memcpy(in + y * pitch, model + y * SIDE, ROW);
    if (is("map"))
        OK(clEnqueueUnmapMemObject(queue, image, in, 0, NULL, NULL));
    else
        OK(clEnqueueWriteImage(queue, image, CL_FALSE, origin, region, given, 0, in, 0, NULL, NULL));

    OK(clEnqueueCopyImageToBuffer(queue, image, data, origin, region, 0, 0, NULL, NULL));
    run(advance, data, 5, model);
    OK(clEnqueueCopyBufferToImage(queue, data, image, 0, origin, region, 0, NULL, NULL));

    if (is("map"))
        out = map(image, CL_MAP_READ, &pitch);
    else
        OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, given, 0, out, 0, NULL, NULL));
    for (size_t y = 0; y < SIDE; y++)
        verify("row", out + y * pitch, model + y * SIDE, ROW);
    if (is("map"))
        OK(clEnqueueUnmapMemObject(queue, image, out, 0, NULL, NULL));
    OK(clFinish(queue));
}
