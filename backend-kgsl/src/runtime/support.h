/* What model.c is written in: the calls to Qualcomm's KGSL driver. It is the same for every model.
 *
 * It needs a few functions of the C library. Where there is none, alone.c has them. */
#if __STDC_HOSTED__
#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#include "model.h"
#include <stddef.h>

#define DEVICE "/dev/kgsl-3d0"
#define COUNT(array) (sizeof(array) / sizeof *(array))
/* A request's direction: whether the driver answers in its argument. */
enum { TELL = 1, ASK = 3 };

/* Each memory's size, where its first bytes are in data.bin, how many they are, and whether a step changes it. */
static const struct contents { uint64_t size, offset, len; int changes; } contents[MEMORIES] = CONTENTS;
/* The words of the first memory that hold addresses, and what each points to. */
static const struct link { uint32_t word, memory, offset; } links[] = LINKS;

struct model {
    int device, data, is_ready;
    uint32_t context;
    char *bytes[MEMORIES];
    uint64_t addresses[MEMORIES], mapped[MEMORIES];
    uint32_t ids[MEMORIES];
    char error[256];
};

static size_t append(char *to, size_t at, size_t room, const char *text) {
    for (; *text && at + 1 < room; text++)
        to[at++] = *text;
    to[at] = 0;
    return at;
}

/* `cause` is an errno, or 0. */
static int fail(struct model *m, const char *what, int cause) {
    char number[] = " (errno 000)";
    for (int digit = 10, rest = cause; digit > 7; digit--, rest /= 10)
        number[digit] = (char)('0' + rest % 10);
    append(m->error, append(m->error, 0, sizeof m->error, what), sizeof m->error, cause ? number : "");
    return 1;
}

static int request(struct model *m, unsigned direction, unsigned number, void *argument, unsigned size) {
    while (ioctl(m->device, direction << 30 | size << 16 | 9 << 8 | number, argument))
        if (errno != EINTR)
            return 1;
    return 0;
}
#define REQUEST(direction, number, argument) request(m, direction, number, &(argument), sizeof(argument))

static int allocate(struct model *m, size_t memory) {
    struct { uint64_t size, flags, span, mapped; uint32_t id, label_len; uint64_t label; } object = {0};
    struct { uint64_t address, flags, size, span, cpu; uint32_t id, unused; } facts = {0};
    object.size = contents[memory].size;
    if (REQUEST(ASK, 0x45, object))
        return fail(m, "cannot allocate the GPU's memory", errno);
    facts.id = m->ids[memory] = object.id;
    if (REQUEST(ASK, 0x47, facts))
        return fail(m, "cannot get an object's GPU address", errno);
    /* The driver takes an object's address for its offset, as well as its id times the page size. */
    void *bytes = mmap(NULL, object.mapped, PROT_READ | PROT_WRITE, MAP_SHARED, m->device, (off_t)facts.address);
    if (bytes == MAP_FAILED)
        return fail(m, "cannot map the GPU's memory", errno);
    m->bytes[memory] = bytes, m->addresses[memory] = facts.address, m->mapped[memory] = object.mapped;
    return 0;
}

/* The kernel may not read a file into the GPU's memory, so the bytes come through the stack. */
static int load(struct model *m, size_t memory) {
    const struct contents *it = &contents[memory];
    char part[16384];
    for (uint64_t done = 0; done < it->len;) {
        long got = pread(m->data, part, it->len - done < sizeof part ? it->len - done : sizeof part, (off_t)(it->offset + done));
        if (got <= 0)
            return fail(m, "data.bin is cut short", got ? errno : 0);
        memcpy(m->bytes[memory] + done, part, (size_t)got);
        done += (uint64_t)got;
    }
    if (m->is_ready)
        memset(m->bytes[memory] + it->len, 0, it->size - it->len);
    return 0;
}

/* Runs some words of the first memory, and waits for them. */
static int submit(struct model *m, uint64_t first, uint64_t words) {
    struct { uint64_t offset, address, size; uint32_t flags, id; } buffer = {0, m->addresses[0] + first * 4, words * 4, 1, 0};
    struct { uint64_t flags, list; uint32_t size, count; uint64_t others[4]; uint32_t context, timestamp; } work =
        {0, (uintptr_t)&buffer, sizeof buffer, 1, {0}, m->context, 0};
    if (REQUEST(ASK, 0x4a, work))
        return fail(m, "the driver will not take the submission", errno);
    uint32_t wait[3] = {m->context, work.timestamp, 600000};
    return REQUEST(TELL, 0x07, wait) && fail(m, "the GPU faulted or hung", errno);
}

int model_init(struct model **made, const char *folder, const char *device) {
    struct model *m = mmap(NULL, sizeof *m, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!(*made = m == MAP_FAILED ? NULL : m))
        return 1;
    char path[4096];
    append(path, append(path, 0, sizeof path, folder), sizeof path, "/data.bin");
    m->device = -1;
    if ((m->data = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return fail(m, "cannot read data.bin", errno);
    if (device && (device[0] != '0' || device[1]))
        return fail(m, "the only device is 0, " DEVICE, 0);
    if ((m->device = open(DEVICE, O_RDWR | O_CLOEXEC)) < 0)
        return fail(m, "cannot open " DEVICE, errno);

    uint32_t facts[10] = {0};
    struct { uint64_t type, value, size; } property = {1, (uintptr_t)facts, sizeof facts};
    if (REQUEST(ASK, 0x02, property) || facts[1] >> 8 != CHIP >> 8)
        return fail(m, "the model was recorded on another Adreno, and its commands do not suit this one", 0);
    /* A preamble, no tile memory, and no going on after a fault. */
    uint32_t context[2] = {0x212, 0};
    if (REQUEST(ASK, 0x13, context))
        return fail(m, "cannot create a context", errno);
    m->context = context[1];
    for (size_t memory = 0; memory < MEMORIES; memory++)
        if (contents[memory].size && (allocate(m, memory) || load(m, memory)))
            return 1;
    for (const struct link *it = links; it < links + COUNT(links); it++) {
        uint32_t *words = (uint32_t *)m->bytes[0] + it->word;
        uint64_t address = m->addresses[it->memory] + it->offset;
        words[0] = (uint32_t)address, words[1] = (words[1] & ~0x1ffffu) | (uint32_t)(address >> 32);
    }
    m->is_ready = 1;
    return 0;
}

int model_reset(struct model *m) {
    for (size_t memory = 0; m && m->is_ready && memory < MEMORIES; memory++)
        if (contents[memory].size && contents[memory].changes && load(m, memory))
            return 1;
    return !m || !m->is_ready;
}

const char *model_error(const struct model *m) { return m ? m->error : "out of memory"; }

void model_free(struct model *m) {
    if (!m)
        return;
    /* Objects belong to the process, which may have the device open for something else. */
    for (size_t memory = 0; memory < MEMORIES; memory++) {
        uint64_t release[4] = {0, 0, m->ids[memory], 0};
        if (m->bytes[memory])
            munmap(m->bytes[memory], m->mapped[memory]);
        if (m->ids[memory])
            REQUEST(TELL, 0x46, release);
    }
    if (m->context)
        REQUEST(TELL, 0x14, m->context);
    if (m->device >= 0)
        close(m->device);
    if (m->data >= 0)
        close(m->data);
    munmap(m, sizeof *m);
}
