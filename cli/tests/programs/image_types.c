/* Creates, fills, writes, copies, reads and maps an image of the type that the argument names. */
#include "common.h"

static const struct {
    const char *name;
    cl_image_desc desc;
    size_t region[3];
} types[] = {
    {"1d", {CL_MEM_OBJECT_IMAGE1D, 64}, {64, 1, 1}},
    {"1d-array", {CL_MEM_OBJECT_IMAGE1D_ARRAY, 16, .image_array_size = 4}, {16, 4, 1}},
    {"2d", {CL_MEM_OBJECT_IMAGE2D, 16, 4}, {16, 4, 1}},
    {"2d-array", {CL_MEM_OBJECT_IMAGE2D_ARRAY, 8, 2, .image_array_size = 4}, {8, 2, 4}},
    {"3d", {CL_MEM_OBJECT_IMAGE3D, 8, 4, 2}, {8, 4, 2}},
};

int main(void) {
    size_t type = 0;
    while (!is(types[type].name))
        if (++type == COUNT(types))
            UNKNOWN_VARIANT();
    const cl_image_desc *desc = &types[type].desc;
    const size_t *origin = XYZ(0, 0, 0), *region = types[type].region;
    start();
    NEED_IMAGES();

    cl_uint model[WORDS], *host = fenced(BYTES), *got = fenced(BYTES);
    pattern(model, WORDS, 1);
    memcpy(host, model, BYTES);
    cl_mem first = MAKE(clCreateImage, context, CL_MEM_COPY_HOST_PTR, RGBA8, desc, host);
    cl_mem second = MAKE(clCreateImage, context, CL_MEM_READ_WRITE, RGBA8, desc, NULL);
    OK(clEnqueueFillImage(queue, first, (cl_uint[]){1, 2, 3, 4}, XYZ(1, 0, 0), XYZ(2, 1, 1), 0, NULL,
                          NULL));
    model[1] = model[2] = 0x04030201;
    pattern(model + 4, 3, 2);
    OK(clEnqueueWriteImage(queue, first, CL_TRUE, XYZ(4, 0, 0), XYZ(3, 1, 1), 0, 0, model + 4, 0,
                           NULL, NULL));

    cl_mem data = empty_buffer(BYTES);
    OK(clEnqueueCopyImageToBuffer(queue, first, data, origin, region, 0, 0, NULL, NULL));
    run(advance, data, 5, model);
    OK(clEnqueueCopyBufferToImage(queue, data, first, 0, origin, region, 0, NULL, NULL));
    OK(clEnqueueCopyImage(queue, first, second, origin, origin, region, 0, NULL, NULL));
    OK(clEnqueueReadImage(queue, second, CL_TRUE, origin, region, 0, 0, got, 0, NULL, NULL));
    verify("read", got, model, BYTES);

    size_t row, slice;
    char *view = MAKE(clEnqueueMapImage, queue, second, CL_TRUE, CL_MAP_READ, origin, region, &row,
                      &slice, 0, NULL, NULL);
    /* The layers of a 1D array are its rows, a slice pitch apart. */
    if (is("1d-array"))
        row = slice;
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            verify("mapped", view + z * slice + y * row, model + (z * region[1] + y) * region[0],
                   region[0] * 4);
    OK(clEnqueueUnmapMemObject(queue, second, view, 0, NULL, NULL));
    OK(clFinish(queue));
}
