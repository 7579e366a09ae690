/* For `record --last`: `flight STEPS`. Each step takes at least 2 ms, and has an object of its own. */
#include "client.h"

int main(int count, char **arguments) {
    REQUIRE(count == 2);
    open_device();
    u32 context = new_context(0), expected = 0;
    struct memory gone = allocate(65536, 0), total = allocate(4096, USE_CPU_MAP);
    struct memory weights = allocate(1 << 20, GPU_READ_ONLY);
    struct stream stream = {allocate(4096, GPU_READ_ONLY)};
    for (u32 i = 0; i < 1 << 18; i++)
        weights.cpu[i] = i * 2654435761u;
    REQUIRE(!munmap(weights.cpu, weights.size));
    release(gone);
    for (u32 step = 0; step < (u32)atoi(arguments[1]); step++) {
        struct memory frame = allocate(8192, 0);
        frame.cpu[1024] = step;
        stream.start = stream.end = 0;
        ADD(&stream, total.gpu, total.gpu, weights.gpu + step % 64 * 16384 + 4);
        ADD(&stream, total.gpu, total.gpu, frame.gpu + 4096);
        run(context, &stream);
        REQUIRE(*total.cpu == (expected += (step % 64 * 4096 + 1) * 2654435761u + step));
        release(frame);
        usleep(2000);
    }
}
