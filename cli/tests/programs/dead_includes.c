/* A build that passes over some of the headers which its source names. Each header has its name in it. */
#include "common.h"

static const char source[] =
    "#include \"used-plain.h\"\n"
    "#if 0\n#include \"dead-zero.h\"\n#endif\n"
    "#ifdef DEBUG_BUILD\n#include \"dead-option.h\"\n#else\n#include \"used-else.h\"\n#endif\n"
    "#ifndef __OPENCL_VERSION__\n#include \"dead-host.h\"\n#endif\n"
    "#if defined(cl_amd_media_ops) || defined(__NV_CL_C_VERSION)\n#include \"dead-vendor.h\"\n#endif\n"
    "#if defined(cl_khr_byte_addressable_store) && __clang_major__ >= 9\n"
    "#include \"used-compiler.h\"\n#endif\n"
    "#if FAULT\n#include \"other-side.h\"\n#endif\n"
    "#ifndef USED\n#error a header is missing\n#endif\n" COMMON_SOURCE;

int main(void) {
    const char *headers[][2] = {
        {"used-plain.h", "#ifndef _GUARD\n#define _GUARD\n#else\n#include \"dead-guard.h\"\n#endif"},
        {"used-else.h", ""},
        {"used-compiler.h", "#define USED"},
        {"other-side.h", ""},
        {"dead-zero.h", "#include \"dead-nested.h\""},
        {"dead-nested.h", ""},
        {"dead-option.h", ""},
        {"dead-host.h", ""},
        {"dead-vendor.h", ""},
        {"dead-guard.h", ""},
    };
    for (size_t i = 0; i < COUNT(headers); i++) {
        FILE *file = fopen(headers[i][0], "w");
        REQUIRE(file && fprintf(file, "/* text of %s */\n%s\n", headers[i][0], headers[i][1]) > 0);
        REQUIRE(fclose(file) == 0);
    }
    find_device();
    open_context();
    round_trip(MAKE(clCreateKernel, build(from_source(source), "-I ."), "advance"), 1);
    for (size_t i = 0; i < COUNT(headers); i++)
        unlink(headers[i][0]);
}
