/* Two units that share an embedded header, compiled apart and linked, directly or by way of a
 * library. */
#include "common.h"

static cl_program compile(const char *source) {
    cl_program header = from_source("#define FACTOR 3\nuint scale(uint word, uint add);\n");
    cl_program unit = from_source(source);
    const char *name = "scale.h";
    OK(clCompileProgram(unit, 1, &device, "-DUNUSED=1", 1, &header, &name, NULL, NULL));
    OK(clReleaseProgram(header));
    return unit;
}

int main(void) {
    REQUIRE(is("direct") || is("library"));
    find_device();
    open_context();
    cl_program units[] = {
        compile("#include \"scale.h\"\n"
                "uint scale(uint word, uint add) { return word * FACTOR + add; }\n"),
        compile("#include \"scale.h\"\n" FAULT_PRELUDE
                "kernel void linked(global uint *data, uint add) {\n"
                "    size_t i = get_global_id(0);\n"
                "    data[i] = scale(data[i], add) + FAULT_IF_LAST;\n"
                "}\n"),
    };
    if (is("library"))
        units[0] = MAKE(clLinkProgram, context, 1, &device, "-create-library", 1, units, NULL, NULL);
    program = MAKE(clLinkProgram, context, 1, &device, NULL, 2, units, NULL, NULL);
    round_trip(MAKE(clCreateKernel, program, "linked"), 1);
}
