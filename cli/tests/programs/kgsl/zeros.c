/* The first submission reads a zero, which the CPU overwrites before the second. */
#include "client.h"

int main(void) {
    open_device();
    u32 context = new_context(0);
    struct stream stream = {allocate(1 << 16, 0)};
    struct memory words = allocate(4096, USE_CPU_MAP);
    words.cpu[1] = 5;
    for (u32 round = 0; round < 2; round++) {
        words.cpu[0] = 100 * round;
        ADD(&stream, words.gpu + 8 + 4 * round, words.gpu, words.gpu + 4);
        run(context, &stream);
    }
    printf("%u %u\n", words.cpu[2], words.cpu[3]);
}
