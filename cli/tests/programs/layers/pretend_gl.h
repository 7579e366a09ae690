/* All the GL that the tests have: one object, named 1, that is a buffer or an 8x8 RGBA image. A
 * pointer to it is the GL context. */
#pragma once
#include <CL/cl_gl.h>

enum { GL_SIDE = 8, GL_TEXTURE_2D = 0x0DE1 };

struct pretend_gl {
    cl_uint pixels[GL_SIDE * GL_SIDE];
};
