/* Puts text that would end a C string, a comment or a folder wherever an export may repeat it. */
#include "common.h"

int main(void) {
    start();
    REQUIRE(!system("mkdir -p a/b && echo '#define STEP 3' > 'it*s a header.h'"));
    cl_program part = from_source(FAULT_PRELUDE
        "#define NAME \"a/b/../../it*s a header.h\"\n#if __has_include(NAME) || 1\n#include NAME\n#endif\n"
        "kernel void reset(global uint *data, uint $add) {\n"
        "    data[get_global_id(0)] = data[get_global_id(0)] * STEP + $add + FAULT_IF_LAST;\n"
        "}\n");
    cl_kernel kernel = MAKE(clCreateKernel, build(part, "-I . -DNOTE=*/);exit(7);//?\?/\\ -DOTHER=$(shell)%n"), "reset");
    round_trip(kernel, 4);
}
