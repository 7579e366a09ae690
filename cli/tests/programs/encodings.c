/* A source and a header that are not UTF-8. In Shift-JIS, a character can end with a backslash. */
#include "common.h"

int main(void) {
    start();
    const char *words = is("latin-1") ? "caf\xe9 \xb5m" : "\x95\x5c\x8e\xa6 \x83\x5c\x81\x5b\x83\x58";
    FILE *header = fopen("step.h", "w");
    REQUIRE(header && fprintf(header, "/* %s */\r\n#define STEP 3\r\n", words) > 0);
    REQUIRE(!fclose(header));
    char *source;
    REQUIRE(asprintf(&source,
                     FAULT_PRELUDE "#include \"step.h\"\n// %s\n"
                                   "kernel void foreign(global uint *data, /* %s */ uint add) {\n"
                                   "    size_t i = get_global_id(0);\n"
                                   "    data[i] = data[i] * STEP + add + FAULT_IF_LAST;\n"
                                   "}\n",
                     words, words) > 0);
    round_trip(MAKE(clCreateKernel, build(from_source(source), "-I ."), "foreign"), 4);
}
