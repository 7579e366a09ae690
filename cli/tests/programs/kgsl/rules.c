/* Breaks each of the driver's rules, and then does some honest work. */
#include "client.h"

static int map_error(u32 id, u64 size) {
    void *cpu = mmap(NULL, size, PROT_READ, MAP_SHARED, device, (off_t)id * getpagesize());
    return cpu == MAP_FAILED ? errno : 0;
}

int main(void) {
    open_device();
    REQUIRE(ASK(0x13, &WORDS_OF(0x10, 0)) == EINVAL);
    REQUIRE(ask(0xc040094a, (void *)8) == EFAULT);
    REQUIRE(ASK(0x02, &((struct property){1, 0, 8, 40})) == EFAULT);
    REQUIRE(ASK(0x45, &((struct allocation){1ull << 32})) == EINVAL);
    REQUIRE(TO(0x46, &((struct release){.id = 9999})) == EINVAL);

    struct memory shared = allocate(4096, USE_CPU_MAP), picked = allocate(4096, 0);
    REQUIRE(shared.gpu == POINTER(shared.cpu) && picked.gpu != POINTER(picked.cpu));
    REQUIRE(map_error(shared.id, shared.size) == EBUSY);
    REQUIRE(map_error(picked.id, 2 * picked.size) == ERANGE);
    REQUIRE(TO(0x46, &((struct release){1, 8, shared.id, 1, 8})) == EFAULT);

    u32 context = new_context(USER_TIMESTAMPS);
    struct stream stream = {picked};
    shared.cpu[0] = 4;
    ADD(&stream, shared.gpu + 4, shared.gpu, shared.gpu);
    struct entry good = cut(&stream), bad[] = {good, good, good};
    bad[0].flags = 0, bad[1].size = 0, bad[2].address += 2;
    struct command command = command_for(context, &good, 1), wrong;
    command.timestamp = 100;
    for (int i = 0; i < 3; i++) {
        wrong = command, wrong.commands = POINTER(bad + i);
        REQUIRE(ASK(0x4a, &wrong) == EINVAL);
    }
    wrong = command, wrong.context = 77;
    REQUIRE(ASK(0x4a, &wrong) == EINVAL);
    wrong = command, wrong.command_count = -1;
    REQUIRE(ASK(0x4a, &wrong) == EINVAL);
    wrong = command, wrong.commands = 8;
    REQUIRE(ASK(0x4a, &wrong) == EFAULT);
    wrong = command, wrong.objects = POINTER(&good), wrong.object_size = 32, wrong.object_count = 1;
    REQUIRE(ASK(0x4a, &wrong) == EINVAL);
    wrong = command, wrong.sync_size = 24, wrong.sync_count = 1;
    struct sync sync = {8, 8, 0};
    wrong.syncs = POINTER(&sync);
    REQUIRE(ASK(0x4a, &wrong) == EFAULT);

    /* A newer header's longer struct, and a request that has been through an int. */
    struct { struct command command; u64 more; } longer = {command};
    REQUIRE(!ask((long)(int)_IOWR(9, 0x4a, longer), &longer));
    REQUIRE(ASK(0x4a, &command) == ERANGE);
    REQUIRE(!wait_for(context, 100, 0) && wait_for(context, 101, 1) == ETIMEDOUT);
    REQUIRE(shared.cpu[1] == 8);
    puts("every rule held");
}
