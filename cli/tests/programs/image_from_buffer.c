/* A 1D or 2D image made from a buffer. A kernel writes the buffer and the host reads the image;
 * or ("2d-to-buffer") a kernel writes the image and the host reads the buffer. */
#include "common.h"

enum { WIDTH = 8, HEIGHT = 4, PITCH_WORDS = WORDS / HEIGHT };

int main(void) {
    start();
    NEED_IMAGES();
    cl_uint model[WORDS], got[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    if (is("1d")) {
        cl_image_desc desc = {CL_MEM_OBJECT_IMAGE1D_BUFFER, WORDS, .buffer = data};
        cl_mem image = MAKE(clCreateImage, context, 0, RGBA8, &desc, NULL);
        run(advance, data, 5, model);
        OK(clEnqueueReadImage(queue, image, CL_TRUE, XYZ(0, 0, 0), XYZ(WORDS, 1, 1), 0, 0, got, 0,
                              NULL, NULL));
        verify("image", got, model, BYTES);
        return 0;
    }

    NEED_EXTENSION("cl_khr_image2d_from_buffer");
    NEED_ZERO_COPY();
    cl_image_desc desc = {CL_MEM_OBJECT_IMAGE2D, WIDTH, HEIGHT, .image_row_pitch = PITCH_WORDS * 4,
                          .buffer = data};
    cl_mem image = MAKE(clCreateImage, context, 0, RGBA8, &desc, NULL);
    if (is("2d")) {
        /* Up to the last pixel, so that the fault does not land in padding. */
        size_t count = (HEIGHT - 1) * PITCH_WORDS + WIDTH;
        SET_ARG(advance, 0, data);
        SET_ARG(advance, 1, 5u);
        launch(advance, count);
        advance_on_host(model, count, 5);
        OK(clEnqueueReadImage(queue, image, CL_TRUE, XYZ(0, 0, 0), XYZ(WIDTH, HEIGHT, 1), 0, 0, got,
                              0, NULL, NULL));
        for (size_t y = 0; y < HEIGHT; y++)
            verify("row", got + y * WIDTH, model + y * PITCH_WORDS, WIDTH * 4);
    } else if (is("2d-to-buffer")) {
        cl_kernel dot = kernel_from(FAULT_PRELUDE
                                    "kernel void one_pixel(write_only image2d_t image) {\n"
                                    "    write_imageui(image, (int2)(7, 3), (uint4)(1 + FAULT, 2, 3, 4));\n"
                                    "}\n",
                                    "one_pixel");
        SET_ARG(dot, 0, image);
        launch(dot, 1);
        model[3 * PITCH_WORDS + 7] = 0x04030201;
        verify_buffer("buffer", data, model, BYTES);
    } else {
        UNKNOWN_VARIANT();
    }
}
