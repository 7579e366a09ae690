/* What the KGSL clients share. Each checks its own results, prints the same text on every run, and
 * exits with 1 if anything is wrong. They use only packets that need no shader. */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

typedef uint32_t u32;
typedef uint64_t u64;

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: not true: %s (errno: %m)\n", __FILE__, __LINE__,       \
                            #condition),                                                           \
                    exit(1)))
#define POINTER(address) ((u64)(uintptr_t)(address))
#define SPLIT(address) (u32)(address), (u32)((u64)(address) >> 32)

/* Returns 0 or errno. TO is for requests that the driver does not answer. */
#define ASK(number, argument) ask(_IOC(3, 9, number, sizeof *(argument)), argument)
#define TO(number, argument) ask(_IOC(1, 9, number, sizeof *(argument)), argument)

enum { USE_CPU_MAP = 1 << 28, GPU_READ_ONLY = 1 << 24, WRITE_BACK = 3 << 26 };
enum { CONTEXT = 0x12, USER_TIMESTAMPS = 0x80, NO_FAULT_TOLERANCE = 0x200 };
enum { MARKER = 0x2, SYNC = 0x400 };
enum { AFTER_WRITES = 1 << 30 };

struct entry { u64 offset, address, size; u32 flags, id; };
struct sync { u64 pointer, size; u32 type, padding; };
struct command {
    u64 flags, commands; u32 command_size, command_count;
    u64 objects; u32 object_size, object_count;
    u64 syncs; u32 sync_size, sync_count;
    u32 context, timestamp;
};
struct allocation { u64 size, flags, va_len, map_size; u32 id, metadata_len; u64 metadata; };
struct information { u64 address, flags, size, va_len, va_address; u32 id, padding; };
struct release { u64 flags, event; u32 id, type, len, padding; };
struct property { u32 type, padding; u64 value, size; };

struct memory { u32 id; u64 gpu, size; u32 *cpu; };
/* Commands on their way into some memory. */
struct stream { struct memory memory; u32 start, end; };

static int device;
static void *(*map)(void *, size_t, int, int, int, off_t) = mmap;

static inline int ask(unsigned long request, void *argument) {
    while (ioctl(device, request, argument))
        if (errno != EINTR)
            return errno;
    return 0;
}

static inline void open_device(void) { REQUIRE((device = open("/dev/kgsl-3d0", O_RDWR)) >= 0); }

static inline u32 new_context(u32 flags) {
    u32 argument[2] = {CONTEXT | flags};
    REQUIRE(!ASK(0x13, &argument));
    return argument[1];
}

static inline u64 address_of(u32 id) {
    struct information information = {.id = id};
    REQUIRE(!ASK(0x47, &information));
    return information.address;
}

static inline void *map_object(u32 id, u64 size) {
    void *cpu = map(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, device, (off_t)id * getpagesize());
    REQUIRE(cpu != MAP_FAILED);
    return cpu;
}

static inline struct memory allocate(u64 size, u64 flags) {
    struct allocation allocation = {.size = size, .flags = flags, .metadata_len = 4};
    allocation.metadata = POINTER("test");
    REQUIRE(!ASK(0x45, &allocation));
    u32 *cpu = map_object(allocation.id, allocation.map_size);
    return (struct memory){allocation.id, address_of(allocation.id), allocation.map_size, cpu};
}

static inline void release(struct memory memory) {
    REQUIRE(!TO(0x46, &((struct release){.id = memory.id})) && !munmap(memory.cpu, memory.size));
}

static inline void emit(struct stream *stream, u32 header, const u32 *words, u32 count) {
    stream->memory.cpu[stream->end++] = header;
    memcpy(stream->memory.cpu + stream->end, words, count * 4);
    stream->end += count;
}

#define WORDS_OF(...) ((u32[]){__VA_ARGS__})
#define LENGTH(...) (sizeof WORDS_OF(__VA_ARGS__) / 4)
#define ODD(field) ((u32)!__builtin_parity(field))
#define PACKET(stream, opcode, ...)                                                                \
    emit(stream,                                                                                   \
         7u << 28 | ODD(opcode) << 23 | (opcode) << 16 | ODD(LENGTH(__VA_ARGS__)) << 15 |          \
             LENGTH(__VA_ARGS__),                                                                  \
         WORDS_OF(__VA_ARGS__), LENGTH(__VA_ARGS__))
#define REGISTERS(stream, first, ...)                                                              \
    emit(stream,                                                                                   \
         4u << 28 | ODD(first) << 27 | (first) << 8 | ODD(LENGTH(__VA_ARGS__)) << 7 |              \
             LENGTH(__VA_ARGS__),                                                                  \
         WORDS_OF(__VA_ARGS__), LENGTH(__VA_ARGS__))
#define STORE(stream, to, ...) PACKET(stream, 0x3d, SPLIT(to), __VA_ARGS__)
#define ADD(stream, to, a, b) PACKET(stream, 0x73, 0, SPLIT(to), SPLIT(a), SPLIT(b))

/* The commands since the last call, as a command buffer. */
static inline struct entry cut(struct stream *stream) {
    struct entry entry = {0, stream->memory.gpu + stream->start * 4, (stream->end - stream->start) * 4, 1};
    stream->start = stream->end;
    return entry;
}

static inline struct command command_for(u32 context, struct entry *buffers, u32 count) {
    return (struct command){0, POINTER(buffers), sizeof *buffers, count, .context = context};
}

static inline u32 submit_after(u32 context, struct stream *stream, struct sync *syncs, u32 count) {
    struct entry buffer = cut(stream);
    struct command command = command_for(context, &buffer, 1);
    command.syncs = POINTER(syncs), command.sync_size = sizeof *syncs, command.sync_count = count;
    REQUIRE(!ASK(0x4a, &command));
    return command.timestamp;
}

static inline int wait_for(u32 context, u32 timestamp, u32 milliseconds) {
    return TO(0x07, &WORDS_OF(context, timestamp, milliseconds));
}

static inline void run(u32 context, struct stream *stream) {
    REQUIRE(!wait_for(context, submit_after(context, stream, NULL, 0), 0));
}
