/* A tracer of allocations, in C.
 *
 *   alloc_tracer TAPE           keeps every record: a full ring is drained on the spot
 *   alloc_tracer TAPE flight    keeps only the newest
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "gputape.h"

static const gputape_field alloc_entry[] = {GPUTAPE_WORD_FIELD("size", GPUTAPE_UNSIGNED)};
static const gputape_field alloc_exit[] = {GPUTAPE_WORD_FIELD("result", GPUTAPE_HEX)};
static const gputape_field mark_fields[] = {GPUTAPE_TEXT_FIELD("what"), {"level", GPUTAPE_ENUM, 0, "level"}};
static const gputape_kind ALLOC = GPUTAPE_CALL_KIND(0x8000, "heap.alloc", alloc_entry, alloc_exit);
static const gputape_kind MARK = GPUTAPE_NOTE_KIND(0x8001, "heap.mark", mark_fields);
static const gputape_kind *const KINDS[] = {&ALLOC, &MARK};
static const char LEVELS[] = "names level\nvalue 0 QUIET\nvalue 1 LOUD\n";

static uint64_t memory[GPUTAPE_RING_SIZE(1024) / 8], tickets;
static gputape_ring *ring;

static void check(int status) {
    if (status != GPUTAPE_OK) {
        fprintf(stderr, "gputape: status %d\n", status);
        exit(1);
    }
}

static int to_file(void *file, const void *bytes, size_t size) {
    return fwrite(bytes, 1, size, file) != size;
}

static void make_room(void *sink) { check(gputape_drain(sink, ring, 0)); }

static gputape_stamp stamp(uint32_t phase) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return gputape_next_stamp(&tickets, phase, (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec);
}

static void *traced_alloc(size_t size) {
    gputape_value entry = GPUTAPE_WORD(size);
    check(gputape_write(ring, &ALLOC, GPUTAPE_ENTRY, stamp(GPUTAPE_ENTRY), &entry, 1));
    void *block = malloc(size);
    gputape_value result = GPUTAPE_WORD((uintptr_t)block);
    check(gputape_write(ring, &ALLOC, GPUTAPE_EXIT, stamp(GPUTAPE_EXIT), &result, 1));
    return block;
}

int main(int argc, char **argv) {
    FILE *file = argc > 1 ? fopen(argv[1], "wb") : NULL;
    if (!file) {
        fprintf(stderr, "usage: alloc_tracer TAPE [flight]\n");
        return 2;
    }
    gputape_sink sink = {to_file, file};
    check(gputape_start(&sink, KINDS, GPUTAPE_COUNT(KINDS), LEVELS));
    ring = argc > 2 ? gputape_flight_init(memory, sizeof memory)
                    : gputape_ring_init(memory, sizeof memory, make_room, &sink);
    check(gputape_thread(ring, stamp(GPUTAPE_NOTE), getpid(), getpid()));

    for (size_t size = 1; size <= 1000; size++) free(traced_alloc(size));
    gputape_value mark[] = {GPUTAPE_DATA("done", 4), GPUTAPE_WORD(1)};
    check(gputape_write(ring, &MARK, GPUTAPE_NOTE, stamp(GPUTAPE_NOTE), mark, 2));

    check(gputape_drain(&sink, ring, 0));
    check(gputape_finish(&sink));
    printf("dropped %llu\n", (unsigned long long)gputape_dropped(ring));
    return fclose(file) != 0;
}
