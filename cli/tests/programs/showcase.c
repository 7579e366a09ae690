/* One of everything that `dump`, `info` and `log` must put into words. */
#include "common.h"

static const char source[] =
    "// \033[31mred\007\n"
    "kernel void paint(global float *canvas, read_only image2d_t brush, float gain, int shift,\n"
    "                  uint2 pair, local float *scratch) {\n"
    "    canvas[get_global_id(0)] = gain + shift + pair.x + get_image_width(brush);\n"
    "}\n"
    "kernel void wipe(global float *canvas) { canvas[get_global_id(0)] = 0; }\n";

static void *from_other_thread(void *unused) {
    OK(clFlush(queue));
    return NULL;
}

int main(void) {
    find_device();
    char text[256];
    OK(clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof text, text, NULL));
    puts(text);
    OK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof text, text, NULL));
    puts(text);
    printf("%u\n", QUERY(cl_uint, clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS));
    QUERY(cl_device_type, clGetDeviceInfo, device, CL_DEVICE_TYPE);
    open_context();
    cl_image_format formats[512];
    OK(clGetSupportedImageFormats(context, CL_MEM_READ_ONLY, CL_MEM_OBJECT_IMAGE2D, COUNT(formats),
                                  formats, NULL));

    /* A long comment makes a long string. */
    static char padding[20000] = "//";
    memset(padding + 2, 'x', sizeof padding - 3);
    program = MAKE(clCreateProgramWithSource, context, 2, (const char *[]){source, padding}, NULL);
    build(program, "-cl-kernel-arg-info");
    cl_kernel paint = MAKE(clCreateKernel, program, "paint");
    cl_kernel wipe = MAKE(clCreateKernel, program, "wipe");
    cl_uint pixels[4] = {0};
    cl_mem canvas = MAKE(clCreateBuffer, context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, 256, NULL);
    cl_mem brush = image_2d(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, 2, 2, 0, pixels);
    empty_buffer(4096); /* the one leak */

    SET_ARG(wipe, 0, canvas);
    launch(wipe, 64);
    SET_ARG(paint, 0, canvas);
    SET_ARG(paint, 1, brush);
    SET_ARG(paint, 2, 2.5f);
    SET_ARG(paint, 3, -17);
    SET_ARG(paint, 4, ((cl_uint2){{31, 47}}));
    OK(clSetKernelArg(paint, 5, 128, NULL));
    launch(paint, 64);
    launch(paint, 64);
    pthread_join(spawn(from_other_thread, NULL), NULL);
    float got[64];
    OK(clEnqueueReadBuffer(queue, canvas, CL_TRUE, 0, sizeof got, got, 0, NULL, NULL));
    REQUIRE(got[63] == 18.5f);

    /* The three errors. The program never asks for the build's log. */
    cl_int status;
    clCreateKernel(program, "bad\nname\033[2J", &status);
    REQUIRE(status == CL_INVALID_KERNEL_NAME);
    REQUIRE(clEnqueueNDRangeKernel(queue, wipe, 0, NULL, XYZ(1, 1, 1), NULL, 0, NULL, NULL) ==
            CL_INVALID_WORK_DIMENSION);
    cl_program broken = from_source("#define GLUE(a, b) a##b\n"
                                    "kernel void broken(void) { GLUE(no_such, _name); }");
    REQUIRE(clBuildProgram(broken, 0, NULL, NULL, NULL, NULL) == CL_BUILD_PROGRAM_FAILURE);

    OK(clReleaseProgram(broken));
    OK(clReleaseMemObject(canvas));
    OK(clReleaseMemObject(brush));
    OK(clReleaseKernel(paint));
    OK(clReleaseKernel(wipe));
    OK(clReleaseProgram(program));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
}
