/* Source that includes headers from the disk, which the program writes first. */
#include "common.h"
#include <sys/stat.h>

#define BODY                                                                                       \
    FAULT_PRELUDE "kernel void scaled(global uint *data, uint add) {\n"                            \
                  "    size_t i = get_global_id(0);\n"                                             \
                  "    data[i] = data[i] * FACTOR + add + EXTRA + FAULT_IF_LAST;\n"                \
                  "}\n"

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void build_and_run(const char *source, const char *options, cl_uint extra) {
    cl_uint model[WORDS];
    cl_mem data = seeded_buffer(model, 1);
    run(MAKE(clCreateKernel, build(from_source(source), options), "scaled"), data, 5, model);
    for (size_t i = 0; i < WORDS; i++)
        model[i] += extra;
    verify_buffer("scaled", data, model, BYTES);
}

int main(void) {
    find_device();
    open_context();
    mkdir("headers", 0777);
    mkdir("headers/nested", 0777);
    write_file("headers/factor.h", "#include \"nested/extra.h\"\n#define FACTOR 3\n");
    write_file("headers/nested/extra.h", "#include \"sibling.h\"\n");
    write_file("headers/nested/sibling.h", "#define EXTRA 100\n");

    if (is("relative")) {
        build_and_run("#include \"factor.h\"\n" BODY, "-I headers", 100);
    } else if (is("absolute")) {
        char *options;
        REQUIRE(asprintf(&options, "-I%s/headers", getcwd(NULL, 0)) > 0);
        build_and_run("#include <factor.h>\n" BODY, options, 100);
    } else if (is("working-directory")) {
        REQUIRE(chdir("headers") == 0);
        build_and_run("#include \"factor.h\"\n" BODY, NULL, 100);
    } else if (is("parent")) {
        REQUIRE(chdir("headers/nested") == 0);
        build_and_run("#include \"../../headers/factor.h\"\n" BODY, "-I .", 100);
    } else if (is("macro")) {
        build_and_run("#define QUOTE(x) #x\n#define NAME(x) QUOTE(x)\n#include NAME(HEADER)\n" BODY,
                      "-I headers -DHEADER=factor.h", 100);
    } else if (is("rewritten")) {
        build_and_run("#include \"factor.h\"\n" BODY, "-I headers", 100);
        write_file("headers/nested/sibling.h", "#define EXTRA 200\n");
        build_and_run("/* again */\n#include \"factor.h\"\n" BODY, "-I headers", 200);
    } else {
        UNKNOWN_VARIANT();
    }
}
