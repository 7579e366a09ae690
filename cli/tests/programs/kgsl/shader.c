/* Launches a shader that stores a constant through a pointer, with the flaw that the argument names. */
#include "client.h"

int main(int count, char **arguments) {
    REQUIRE(count == 2);
#define IS(flaw) !strcmp(arguments[1], flaw)
    open_device();
    u32 context = new_context(NO_FAULT_TOLERANCE);
    struct stream stream = {allocate(4096, 0)};
    struct memory code = allocate(4096, 0), data = allocate(4096, IS("read_only") ? GPU_READ_ONLY : 0);
    u64 words[] = {
        0x202cc00000000000, /* mov.u32u32 r0.x, c0.x */
        0x202cc00100000001, /* mov.u32u32 r0.y, c0.y */
        0x202cc00200000002, /* mov.u32u32 r0.z, c0.z */
        0xc0c6010001800004, /* stg.u32 g[r0.x], r0.z, 1 */
        0x0300000000000000, /* end */
    };
    if (IS("unknown"))
        words[2] = 0x4500000000000000;
    if (IS("unsimulated"))
        words[2] = 0x47d0000200000000; /* shb r0.z, r0.x, r0.x */
    if (IS("local"))
        words[3] = 0xc106050001800004; /* stl.u32 l[r0.z], r0.z, 1 */
    if (IS("endless"))
        words[4] = 0;
    memcpy(code.cpu, words, sizeof words);
    u64 to = data.gpu + (IS("unmapped") ? 4094 : 8);

    PACKET(&stream, 0x34, 1 << 14 | 13 << 18 | 1 << 22, 0, 0, SPLIT(to), IS("nan") ? 0x7fc00000 : 70000, 0);
    REGISTERS(&stream, 0xa9b4, SPLIT(code.gpu));
    REGISTERS(&stream, 0xa9bb, 0x100, 1);
    REGISTERS(&stream, 0xb990, 3);
    REGISTERS(&stream, 0xb997, 0xfcfcfcfc, 0xfc);
    PACKET(&stream, 0x33, 0, 1, 1, 1);
    int waited = wait_for(context, submit_after(context, &stream, NULL, 0), 0);
    printf("%s, %u\n", waited == EDEADLK ? "faulted" : "finished", data.cpu[2]);
}
