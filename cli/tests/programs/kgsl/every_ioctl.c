/* Uses every ioctl, and has the GPU compute with every kind of memory after every kind of wait. */
#include "client.h"

#include <poll.h>

struct value { u64 seqno; u32 timeline, handle; };
struct values { u64 list; u32 count, size; };
struct range { u64 child_offset, target_offset, length; u32 child, operation; };
struct aux {
    u64 flags, commands; u32 command_size, command_count;
    u64 syncs; u32 sync_size, sync_count, context, timestamp;
};

static u32 context;
static struct stream stream;
static struct memory results;
static u32 result_count;

static u64 next_result(void) { return results.gpu + 4 * result_count++; }
static u32 last_result(void) { return results.cpu[result_count - 1]; }

/* The GPU doubles the first word of some memory, in place and into the results. */
static void use(u64 gpu, u32 *cpu) {
    u64 result = next_result();
    cpu[0] = result_count;
    ADD(&stream, gpu + 4, gpu, gpu);
    ADD(&stream, result, gpu, gpu + 4);
    run(context, &stream);
    REQUIRE(cpu[1] == 2 * result_count && last_result() == 3 * result_count);
}

static void properties(void) {
    u32 info[10], level = 1;
    REQUIRE(!ASK(0x02, &((struct property){1, 0, POINTER(info), sizeof info})));
    printf("chip %#x\n", info[1]);
    struct { u32 type, context; u64 data, size; } constraint = {1, context, POINTER(&level), 4};
    REQUIRE(!TO(0x32, &((struct property){0x12, 0, POINTER(&constraint), sizeof constraint})));
    REQUIRE(ASK(0x7f, &WORDS_OF(0xfeedbeef, 2)) == ENOTTY);
}

static void older_memory(void) {
    struct { u32 id, flags; u64 size, map_size, address, padding[2]; } old = {.size = 100};
    REQUIRE(!ASK(0x34, &old));
    /* Its address serves as an offset too. */
    u32 *cpu = mmap(NULL, old.map_size, PROT_READ | PROT_WRITE, MAP_SHARED, device, old.address);
    REQUIRE(cpu != MAP_FAILED);
    use(old.address, cpu);
    u64 information[9] = {old.address};
    REQUIRE(!ASK(0x36, &information) && (u32)information[1] == old.id);
    REQUIRE(!TO(0x37, &((u64[4]){old.address, 3ull << 32})));
    REQUIRE(!ASK(0x3c, &((u64[3]){POINTER(&old.id), 1 | 1ull << 32})));
    REQUIRE(!TO(0x49, &((struct values){POINTER(((u64[3]){0, 0, old.id | 2ull << 32})), 24, 1})));
    REQUIRE(!TO(0x4c, &((u64[4]){1, POINTER("name"), old.id | 4ull << 32})));
    /* The address stays taken until the mapping goes. */
    REQUIRE(!ASK(0x35, &WORDS_OF(old.id, 0)));
    struct memory other = allocate(4096, 0);
    REQUIRE(other.gpu != old.address && !munmap(cpu, old.map_size));
    use(other.gpu, other.cpu);
    release(other);
}

static void imported_memory(u32 flags) {
    u64 page = getpagesize();
    u32 *own = aligned_alloc(page, 2 * page), *second = own + page / 4;
    memset(own, 0x5a, 2 * page);
    struct { u64 fd, address, len, offset, host; u32 type, flags; } user = {0, 0, page, 0, POINTER(own), 2, flags};
    REQUIRE(!ASK(0x15, &user));
    use(user.address, own);
    REQUIRE(!TO(0x21, &user.address));

    struct { u64 pointer, len, flags; u32 type, id; } import = {POINTER(&second), page, flags, 2};
    REQUIRE(!ASK(0x48, &import));
    use(address_of(import.id), second);
    REQUIRE(!TO(0x46, &((struct release){.id = import.id})));

    int file = memfd_create("dma-buf", 0);
    REQUIRE(!ftruncate(file, page));
    u32 *shared = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    shared[9] = 99;
    import = (typeof(import)){POINTER(&file), 4, 0, 3};
    REQUIRE(!ASK(0x48, &import) && !close(file));
    use(address_of(import.id), shared);
}

static void aux(u32 type, void *command, u64 size) {
    struct sync generic = {POINTER(command), size, type};
    struct aux aux = {type, POINTER(&generic), sizeof generic, 1, .context = context};
    REQUIRE(!ASK(0x57, &aux) && !wait_for(context, aux.timestamp, 5000));
}

static void virtual_memory(void) {
    u64 page = getpagesize();
    struct allocation target = {.size = 4 * page, .flags = 1ull << 34};
    REQUIRE(!ASK(0x45, &target));
    struct memory child = allocate(2 * page, 0);
    struct range range = {page, 2 * page, page, child.id, 1};
    struct { u64 ranges; u32 count, size, id, flags, fence, padding; } bind = {POINTER(&range), 1, sizeof range, target.id};
    REQUIRE(!ASK(0x56, &bind));
    use(address_of(target.id) + 2 * page, child.cpu + page / 4);
    range = (struct range){0, 0, page, child.id, 1};
    aux(1, (u64[4]){POINTER(&range), 1, sizeof range, target.id}, 32);
    use(address_of(target.id), child.cpu);
}

static void older_submission(void) {
    struct memory profile = allocate(4096, 0);
    u64 six = next_result(), seven = next_result();
    STORE(&stream, six, 6);
    struct entry first = cut(&stream);
    STORE(&stream, seven, 7);
    struct entry second = cut(&stream);
    u64 buffers[3][4] = {{first.address, 0, first.size / 4}, {second.address, 0, second.size / 4}, {profile.gpu, 0, 10, 3}};
    u32 point[2] = {context, 1};
    u64 sync[3] = {0, POINTER(point), sizeof point};
    struct { u32 context, flags; u64 buffers, count, syncs; u32 sync_count, timestamp, padding[4]; }
        old = {context, 0x11, POINTER(buffers), 3, POINTER(sync), 1};
    REQUIRE(!ASK(0x3d, &old) && !wait_for(context, old.timestamp, 5000));
    REQUIRE(last_result() == 7 && profile.cpu[0]);
    u32 read[3] = {context, 2};
    REQUIRE(!ASK(0x16, &read) && read[2] == old.timestamp);
}

/* Work that is queued first, and runs last: it waits for a timeline, and other work waits for it. */
static void sync_points(void) {
    u32 other = new_context(0);
    struct value value = {5};
    REQUIRE(!ASK(0x58, &value));
    value.seqno = 6;
    struct values values = {POINTER(&value), 1, sizeof value};
    struct memory scratch = allocate(4096, 0);
    STORE(&stream, scratch.gpu, 21);
    u32 point[2] = {other, submit_after(other, &stream, &(struct sync){POINTER(&values), sizeof values, 2}, 1)};

    int fence;
    struct { u32 type, timestamp, context, padding; u64 fence, len; } event = {2, point[1], other, 0, POINTER(&fence), 4};
    REQUIRE(!ASK(0x33, &event) && !ASK(0x5c, &value));
    int copy = dup(fence);
    struct sync syncs[] = {{POINTER(point), sizeof point, 0}, {POINTER(&copy), 4, 1}, {POINTER(&value.handle), 4, 1}};
    u64 result = next_result();
    ADD(&stream, result, scratch.gpu, scratch.gpu);
    u32 last = submit_after(context, &stream, syncs, 3);
    REQUIRE(wait_for(context, last, 5) == ETIMEDOUT && last_result() == 0);

    REQUIRE(!TO(0x5b, &values) && !wait_for(context, last, 5000) && last_result() == 42);
    REQUIRE(poll(&(struct pollfd){fence, POLLIN}, 1, 5000) == 1 && !close(fence) && !close(copy));
    REQUIRE(!TO(0x46, &((struct release){1, POINTER(point), scratch.id, 1, sizeof point})));

    value.seqno = 7;
    aux(2, &values, sizeof values);
    REQUIRE(!TO(0x59, &((u64[5]){5, 0, values.list, 1 | 16ull << 32, 1})));
    REQUIRE(!ASK(0x5a, &value) && value.seqno == 7 && !TO(0x5d, &value.timeline));

    struct command marker = {MARKER, .context = context};
    struct command sync = {SYNC, .syncs = POINTER(syncs), .sync_size = 24, .sync_count = 1, .context = context};
    REQUIRE(!ASK(0x4a, &sync) && !ASK(0x4a, &marker) && !wait_for(context, marker.timestamp, 5000));
    REQUIRE(!TO(0x14, &other));
}

static void counters(void) {
    u32 countables[8];
    struct { u64 group, list; u32 count, most, padding[2]; } query = {0, POINTER(countables), 8};
    REQUIRE(!ASK(0x38, &WORDS_OF(0, 3, 0, 0, 0)) && !ASK(0x3a, &query) && countables[0] == 3);
    struct { u32 group, countable; u64 value; } before = {0, 3}, after = before;
    REQUIRE(!ASK(0x3b, &((u64[3]){POINTER(&before), 1})));
    use(results.gpu + 2048, results.cpu + 512);
    REQUIRE(!ASK(0x3b, &((u64[3]){POINTER(&after), 1})) && !TO(0x39, &WORDS_OF(0, 3, 0, 0)));
    printf("%u registers, %d packets\n", query.most, (int)(after.value - before.value));
}

int main(void) {
    open_device();
    context = new_context(0);
    stream.memory = allocate(8192, GPU_READ_ONLY);
    results = allocate(4096, USE_CPU_MAP);
    properties();
    older_memory();
    imported_memory(0);
    imported_memory(USE_CPU_MAP);
    virtual_memory();
    older_submission();
    sync_points();
    counters();
    printf("%u results\n", result_count);
    REQUIRE(!close(device));
}
