/* Meets one of the real driver's quirks for each argument. The simulator has a setting for each. */
#include "client.h"

static u32 context;
static struct stream stream;

static void sync_cache(u32 id) {
    struct { u64 offset, len; u32 id, operation; } entry = {0, 4096, id, 3};
    struct { u64 list; u32 size, count; } request = {POINTER(&entry), sizeof entry, 1};
    REQUIRE(!TO(0x49, &request));
}

/* Stands for the processor's own instruction, which the simulator cannot see. */
static void flush(u32 *own) {
    u64 address = POINTER(own);
    struct { u64 address, len, flags; u32 type, id; } import = {POINTER(&address), 4096, WRITE_BACK, 2};
    REQUIRE(!ASK(0x48, &import));
    sync_cache(import.id);
    REQUIRE(!TO(0x46, &((struct release){.id = import.id})));
}

static u32 *lend(u64 *gpu) {
    u32 *own = aligned_alloc(4096, 4096);
    memset(own, 0, 4096);
    struct { int fd, padding; u64 gpu, len, offset, host; u32 type, flags; } request =
        {.len = 4096, .host = POINTER(own), .type = 2, .flags = WRITE_BACK};
    REQUIRE(!ASK(0x15, &request));
    *gpu = request.gpu;
    return own;
}

static void lent(void) {
    u64 gpu;
    u32 *own = lend(&gpu);
    for (u32 value = 1; value <= 3; value++) {
        own[0] = value;
        flush(own);
        ADD(&stream, gpu + 256, gpu, gpu);
        run(context, &stream);
        flush(own);
        REQUIRE(own[64] == 2 * value);
    }
}

static void unflushed(void) {
    struct memory data = allocate(4096, WRITE_BACK);
    data.cpu[0] = 4;
    ADD(&stream, data.gpu + 256, data.gpu, data.gpu);
    STORE(&stream, data.gpu + 260, 1);
    run(context, &stream);
    printf("%u %u, ", data.cpu[64], data.cpu[65]);
    sync_cache(data.id);
    printf("%u %u\n", data.cpu[64], data.cpu[65]);
}

/* Takes the address of a profiling buffer again, a while after it was freed. */
static void profiled(void) {
    struct memory times = allocate(4096, 0);
    STORE(&stream, times.gpu + 256, 1);
    struct entry buffer = cut(&stream), object = {0, times.gpu, 40, 0x18};
    struct command command = command_for(context, &buffer, 1);
    command.flags = 0x10, command.objects = POINTER(&object);
    command.object_size = sizeof object, command.object_count = 1;
    REQUIRE(!ASK(0x4a, &command) && !wait_for(context, command.timestamp, 0));
    release(times);
    struct memory next = allocate(4096, 0);
    REQUIRE(next.gpu == times.gpu);
    STORE(&stream, next.gpu, 2);
    run(context, &stream);
}

/* Takes the address of a destroyed context's hidden object. */
static void preempted(void) {
    struct memory data = allocate(4096, 0);
    u32 second = new_context(0);
    STORE(&stream, data.gpu, 1);
    run(second, &stream);
    REQUIRE(!TO(0x14, &second));
    STORE(&stream, allocate(4096, 0).gpu, 2);
    run(context, &stream);
}

static void counter(void) {
    u32 request[5] = {0xa, 7};
    REQUIRE(!ASK(0x38, &request));
    struct memory data = allocate(4096, 0);
    PACKET(&stream, 0x3e, request[2] | 2 << 18 | 1 << 30, SPLIT(data.gpu));
    run(context, &stream);
    REQUIRE(data.cpu[0]);
}

static void recurring(void) {
    STORE(&stream, allocate(4096, 0).gpu, 1);
    struct entry buffer = cut(&stream);
    struct { u64 flags, list; u32 size, count; u64 objects[2]; u32 context, padding; } request =
        {1, POINTER(&buffer), sizeof buffer, 1, .context = context};
    REQUIRE(!ASK(0x5f, &request));
}

int main(int count, char **arguments) {
#define QUIRK(name) {#name, name}
    struct { const char *name; void (*run)(void); } quirks[] = {
        QUIRK(lent), QUIRK(unflushed), QUIRK(profiled), QUIRK(preempted), QUIRK(counter), QUIRK(recurring),
    };
    open_device();
    context = new_context(0), stream.memory = allocate(1 << 16, 0);
    for (size_t index = 0; count == 2 && index < sizeof quirks / sizeof *quirks; index++)
        if (!strcmp(arguments[1], quirks[index].name))
            return quirks[index].run(), 0;
    REQUIRE(!"the argument names a quirk");
}
