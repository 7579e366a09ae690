/* Each mistake that a C tracer can make gets its status. */
#include <assert.h>

#include "gputape.h"

static int accept_all(void *calls, const void *bytes, size_t size) {
    ++*(int *)calls;
    return !bytes || !size;
}

static int refuse(void *calls, const void *bytes, size_t size) { return !accept_all(calls, bytes, size); }

int main(void) {
    static const gputape_field fields[] = {GPUTAPE_BYTES_FIELD("data")};
    static const gputape_kind good = GPUTAPE_NOTE_KIND(0x8000, "good", fields);
    static const gputape_kind bad[] = {GPUTAPE_NOTE_KIND(0x8001, "two words", fields),
                                       GPUTAPE_NOTE_KIND(7, "reserved", fields),
                                       GPUTAPE_NOTE_KIND(0x8000, "again", fields)};
    static uint64_t memory[GPUTAPE_RING_SIZE(64) / 8];
    int calls = 0;
    gputape_sink sink = {accept_all, &calls}, broken = {refuse, &calls};
    for (size_t index = 0; index < GPUTAPE_COUNT(bad); index++) {
        const gputape_kind *kinds[] = {&good, &bad[index]};
        assert(gputape_start(&sink, kinds, 2, NULL) == GPUTAPE_INVALID && calls == 0);
    }
    assert(!gputape_ring_init(memory, sizeof memory - 8, NULL, NULL));
    assert(!gputape_flight_init((char *)memory + 1, sizeof memory));
    gputape_ring *ring = gputape_ring_init(memory, sizeof memory, NULL, NULL);
    gputape_stamp stamp = {0, 0};
    gputape_value none = GPUTAPE_DATA(NULL, 0), some = GPUTAPE_DATA("x", 1), huge = GPUTAPE_DATA("x", -1);
    assert(gputape_write(NULL, &good, GPUTAPE_NOTE, stamp, &none, 1) == GPUTAPE_INVALID);
    assert(gputape_write(ring, &good, GPUTAPE_NOTE, stamp, &none, 0) == GPUTAPE_INVALID);
    assert(gputape_write(ring, &good, GPUTAPE_ENTRY, stamp, &none, 1) == GPUTAPE_INVALID);
    assert(gputape_write(ring, &good, GPUTAPE_NOTE, stamp, &some, 1) == GPUTAPE_TOO_LONG);
    assert(gputape_write(ring, &good, GPUTAPE_NOTE, stamp, &huge, 1) == GPUTAPE_TOO_LONG);
    for (int index = 0; index < 2; index++)
        assert(gputape_write(ring, &good, GPUTAPE_NOTE, stamp, &none, 1) == GPUTAPE_OK);
    assert(gputape_drain(&broken, ring, 0) == GPUTAPE_SINK_FAILED);
    assert(gputape_write(ring, &good, GPUTAPE_NOTE, stamp, &none, 1) == GPUTAPE_FULL);
    assert(gputape_drain(&sink, ring, 0) == GPUTAPE_OK);
    assert(gputape_write(ring, &good, GPUTAPE_NOTE, stamp, &none, 1) == GPUTAPE_OK);
    return 0;
}
