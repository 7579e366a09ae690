/* Counts three launches in a program-scope variable. The argument is how that is spelt. */
#include "common.h"

int main(void) {
    find_device();
    open_context();
    const char *source =
        is("static") ? "kernel void count(global uint *o) { static global uint n; *o = ++n; }"
        /* Only the driver knows which macros it defines. */
        : is("hidden") ? "#ifdef __clang__\nuint n;\n#endif\n"
                         "kernel void count(global uint *o) { *o = ++n; }"
                       : "uint n = 0;\nkernel void count(global uint *o) { *o = ++n; }";
    int is_allowed = device_number(CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE) != 0;
    const char *options = is_allowed ? "-cl-std=CL3.0" : "-cl-std=CL2.0";
    cl_kernel count = MAKE(clCreateKernel, build(from_source(source), options), "count");
    cl_mem out = empty_buffer(sizeof(cl_uint));
    SET_ARG(count, 0, out);
    cl_uint launches = 0;
    for (; launches < 3; launches++)
        launch(count, 1);
    verify_buffer("launches", out, &launches, sizeof launches);
}
