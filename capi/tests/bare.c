/* A tracer with no C library, for aarch64 Linux. It writes a tape of one note to standard output. */
#include "gputape.h"

static long system_call(long number, long a, long b, long c) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}

enum { WRITE = 64, EXIT = 93 };

static int to_output(void *context, const void *bytes, size_t size) {
    (void)context;
    return system_call(WRITE, 1, (long)bytes, (long)size) != (long)size;
}

static const gputape_field FIELDS[] = {GPUTAPE_TEXT_FIELD("text")};
static const gputape_kind HELLO = GPUTAPE_NOTE_KIND(GPUTAPE_FIRST_ID, "bare.hello", FIELDS);
static const gputape_kind *const KINDS[] = {&HELLO};
static const gputape_sink SINK = {to_output, NULL};
static const gputape_value TEXT = GPUTAPE_DATA("with no C library", 17);
static uint64_t memory[GPUTAPE_RING_SIZE(1024) / 8];

void _start(void) {
    gputape_ring *ring = gputape_ring_init(memory, sizeof memory, NULL, NULL);
    int failed = gputape_start(&SINK, KINDS, 1, NULL) ||
                 gputape_write(ring, &HELLO, GPUTAPE_NOTE, (gputape_stamp){0, 0}, &TEXT, 1) ||
                 gputape_drain(&SINK, ring, 0) || gputape_finish(&SINK);
    system_call(EXIT, failed, 0, 0);
}
