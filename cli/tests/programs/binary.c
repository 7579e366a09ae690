/* "save" builds source and keeps the binary in a file; "load" runs that; "both" does both. */
#include "common.h"

static void save(void) {
    build_common();
    size_t size = QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    unsigned char *binary = fenced(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    FILE *file = fopen("kernels.bin", "w");
    REQUIRE(file && fwrite(binary, 1, size, file) == size && fclose(file) == 0);
}

static void load(void) {
    FILE *file = fopen("kernels.bin", "r");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    size_t size = ftell(file);
    rewind(file);
    const unsigned char *binary = fenced(size);
    REQUIRE(fread((void *)binary, 1, size, file) == size);
    cl_int status = 1;
    program = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, &binary, &status);
    OK(status);
    round_trip(MAKE(clCreateKernel, build(program, NULL), "advance"), 1);
}

int main(void) {
    REQUIRE(is("save") || is("load") || is("both"));
    find_device();
    open_context();
    if (!is("load"))
        save();
    if (!is("save"))
        load();
}
