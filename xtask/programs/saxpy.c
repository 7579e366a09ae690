/* The demo: an ordinary OpenCL program that knows nothing of gputape. It computes y += a * x twice. */
#include "common.h"

enum { COUNT = 1024 };

static const char SOURCE[] =
    "kernel void saxpy(float a, global const float *x, global float *y) {\n"
    "    size_t i = get_global_id(0);\n"
    "    y[i] += a * x[i];\n"
    "}\n";

int main(void)
{
    float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)i;
        y[i] = 1;
    }

    cl_int status;
    struct session s = open_session(SOURCE);
    cl_kernel saxpy = clCreateKernel(s.program, "saxpy", &status);
    CHECK(status);
    cl_mem x_buffer =
        clCreateBuffer(s.context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, sizeof x, x, &status);
    CHECK(status);
    cl_mem y_buffer = clCreateBuffer(s.context, CL_MEM_READ_WRITE, sizeof y, NULL, &status);
    CHECK(status);
    CHECK(clEnqueueWriteBuffer(s.queue, y_buffer, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL));
    CHECK(clSetKernelArg(saxpy, 1, sizeof x_buffer, &x_buffer));
    CHECK(clSetKernelArg(saxpy, 2, sizeof y_buffer, &y_buffer));

    const float factors[] = {2.0f, 0.5f};
    for (int i = 0; i < 2; i++) {
        size_t items = COUNT;
        CHECK(clSetKernelArg(saxpy, 0, sizeof factors[i], &factors[i]));
        CHECK(clEnqueueNDRangeKernel(s.queue, saxpy, 1, NULL, &items, NULL, 0, NULL, NULL));
        CHECK(clEnqueueReadBuffer(s.queue, y_buffer, CL_TRUE, 0, sizeof y, y, 0, NULL, NULL));
        printf("a = %g: y = %g, %g, %g, ..., %g\n", factors[i], y[0], y[1], y[2], y[COUNT - 1]);
    }

    CHECK(clReleaseMemObject(y_buffer));
    CHECK(clReleaseMemObject(x_buffer));
    CHECK(clReleaseKernel(saxpy));
    close_session(s);
    return 0;
}
