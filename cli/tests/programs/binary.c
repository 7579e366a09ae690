/* "save" builds source and keeps the binary in a file; "load" runs that; "both" does both.
 * "load nan" computes the bits of a NaN. */
#include "common.h"

static void save(void) {
    build_common();
    size_t size = QUERY(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    unsigned char *binary = fenced(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    FILE *file = fopen("kernels.bin", "w");
    REQUIRE(file && fwrite(binary, 1, size, file) == size && fclose(file) == 0);
}

static void load(int makes_nan) {
    FILE *file = fopen("kernels.bin", "r");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    size_t size = ftell(file);
    rewind(file);
    const unsigned char *binary = fenced(size);
    REQUIRE(fread((void *)binary, 1, size, file) == size);
    cl_int status = 1;
    program = MAKE(clCreateProgramWithBinary, context, 1, &device, &size, &binary, &status);
    OK(status);
    cl_kernel kernel = MAKE(clCreateKernel, build(program, makes_nan ? "-w" : NULL), "advance");
    if (!makes_nan) {
        round_trip(kernel, 1);
        return;
    }
    cl_uint model[WORDS] = {0};
    cl_mem data = buffer_of(model, BYTES);
    run(kernel, data, 0x7fc00000, model);
    verify_buffer("NaN", data, model, BYTES);
}

int main(int argc, char **argv) {
    REQUIRE(is("save") || is("load") || is("both"));
    find_device();
    open_context();
    if (!is("load"))
        save();
    if (!is("save"))
        load(argc > 2 && !strcmp(argv[2], "nan"));
}
