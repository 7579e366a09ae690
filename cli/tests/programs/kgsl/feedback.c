/* Two submissions that each double four words. The argument says how the CPU passes them on. */
#include "client.h"

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    open_device();
    u32 context = new_context(0);
    struct stream stream = {allocate(4096, 0)};
    struct memory in = allocate(8192, 0), half = allocate(12288, 0);
    struct memory between = allocate(4096, 0), out = allocate(16384, 0);
    for (u32 i = 0; i < 4; i++) {
        in.cpu[i] = 1000 + i;
        ADD(&stream, half.gpu + 4 * i, in.gpu + 4 * i, in.gpu + 4 * i);
    }
    run(context, &stream);
    for (u32 i = 0; i < 4; i++) {
        if (!strcmp(arguments[1], "command"))
            STORE(&stream, between.gpu + 4 * i, half.cpu[i]);
        else
            between.cpu[i] = half.cpu[i] + !strcmp(arguments[1], "change");
        ADD(&stream, out.gpu + 4 * i, between.gpu + 4 * i, between.gpu + 4 * i);
    }
    run(context, &stream);
    printf("%u\n", out.cpu[3]);
}
