/* Writes tapes that `gputape dump` and `gputape info` read. Link with libgputape_c.a.
 *
 * Nothing here allocates, takes a lock or makes a system call. docs/embedding.md is the manual. */
#ifndef GPUTAPE_H
#define GPUTAPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a function that returns an int gives. */
enum {
    GPUTAPE_OK = 0,
    GPUTAPE_FULL = 1,        /* no room until the ring is drained */
    GPUTAPE_TOO_LONG = 2,    /* the record is longer than half the ring */
    GPUTAPE_SINK_FAILED = 3, /* the ring still has what the sink did not take */
    GPUTAPE_INVALID = 4      /* a null pointer, a bad name or id, or values that do not fit the kind */
};

/* ---- Record types ---- */

enum {
    GPUTAPE_UNSIGNED, GPUTAPE_SIGNED, GPUTAPE_HEX, GPUTAPE_FLOAT, GPUTAPE_BOOL, GPUTAPE_TEXT,
    GPUTAPE_BYTES,
    /* These take a name: of a class of objects, or of a `names` or `struct` in gputape_start's text. */
    GPUTAPE_HANDLE, GPUTAPE_ENUM, GPUTAPE_FLAGS, GPUTAPE_STRUCT
};

/* Names are UTF-8, and hold no spaces. */
typedef struct {
    const char *name;
    uint32_t format;
    uint32_t element; /* 0 for a 64-bit word; else the field is data, with elements of this size */
    const char *of;   /* the name that the format takes, or NULL */
} gputape_field;

#define GPUTAPE_WORD_FIELD(name, format) {name, format, 0, NULL}
#define GPUTAPE_TEXT_FIELD(name) {name, GPUTAPE_TEXT, 1, NULL}
#define GPUTAPE_BYTES_FIELD(name) {name, GPUTAPE_BYTES, 1, NULL}
#define GPUTAPE_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define GPUTAPE_FIRST_ID 0x8000

/* A call has an entry and an exit. An exit's field named "result" is printed as the call's result. */
typedef struct {
    uint32_t id; /* from GPUTAPE_FIRST_ID to 0xffff */
    uint32_t is_call;
    const char *name;
    const gputape_field *entry;
    size_t entry_count;
    const gputape_field *exit;
    size_t exit_count;
} gputape_kind;

#define GPUTAPE_NOTE_KIND(id, name, fields) {id, 0, name, fields, GPUTAPE_COUNT(fields), NULL, 0}
#define GPUTAPE_CALL_KIND(id, name, entry, exit) \
    {id, 1, name, entry, GPUTAPE_COUNT(entry), exit, GPUTAPE_COUNT(exit)}

/* ---- Records ---- */

enum { GPUTAPE_NOTE, GPUTAPE_ENTRY, GPUTAPE_EXIT };

/* For a word field, the word. For a data field, its length in bytes, and the bytes or NULL. */
typedef struct {
    uint64_t word;
    const void *data;
} gputape_value;

#define GPUTAPE_WORD(word) {(uint64_t)(word), NULL}
#define GPUTAPE_DATA(data, size) {(uint64_t)(size), data}

/* Tickets order the records of all rings. Time never does. */
typedef struct {
    uint64_t ticket;
    uint64_t time;
} gputape_stamp;

#if defined(__GCC_ATOMIC_LLONG_LOCK_FREE) && __GCC_ATOMIC_LLONG_LOCK_FREE == 2
/* The next stamp, from a counter that starts at 0 and that all threads share. */
static inline gputape_stamp gputape_next_stamp(uint64_t *tickets, uint32_t phase, uint64_t time) {
    gputape_stamp stamp = {__atomic_fetch_add(tickets, phase != GPUTAPE_EXIT, __ATOMIC_SEQ_CST), time};
    return stamp;
}
#endif

/* ---- Rings ---- */

typedef struct gputape_ring gputape_ring;

/* The memory for a ring that holds `capacity` bytes of records: a power of two, from 64. */
#define GPUTAPE_RING_SIZE(capacity) (512 + (capacity))

/* Makes a ring in `memory`, which is aligned to 8 and must not move. NULL if it is unfit.
 * One thread may write to it while one other drains it. When it is full, a write calls `wait` until
 * there is room, or returns GPUTAPE_FULL if `wait` is NULL. `wait` may drain the ring itself. */
gputape_ring *gputape_ring_init(void *memory, size_t size, void (*wait)(void *), void *context);

/* The same, but a full ring drops its oldest records. Only one thread may use it at a time. */
gputape_ring *gputape_flight_init(void *memory, size_t size);

/* Writes one record, with a value for each field. */
int gputape_write(gputape_ring *ring, const gputape_kind *kind, uint32_t phase, gputape_stamp stamp,
                  const gputape_value *values, size_t count);

/* Says which thread writes the records that follow. */
int gputape_thread(gputape_ring *ring, gputape_stamp stamp, uint32_t pid, uint32_t tid);

/* How many records a flight recorder has dropped. */
uint64_t gputape_dropped(const gputape_ring *ring);

/* ---- Tapes ---- */

/* `write` takes all of the bytes and returns 0, or fails. */
typedef struct {
    int (*write)(void *context, const void *bytes, size_t size);
    void *context;
} gputape_sink;

/* Starts a tape. `more` is NULL, or more lines of schema: the names of enums and flags, and structs. */
int gputape_start(const gputape_sink *sink, const gputape_kind *const *kinds, size_t count,
                  const char *more);

/* Says that the clock read `ticks` at `nanoseconds`. With none of these, a tick is a nanosecond. */
int gputape_clock(const gputape_sink *sink, uint64_t ticks, uint64_t nanoseconds);

/* Moves a ring's records to the tape. Each ring has a lane number of its own. */
int gputape_drain(const gputape_sink *sink, gputape_ring *ring, uint32_t lane);

/* Marks the tape as complete. One that lacks this still opens. */
int gputape_finish(const gputape_sink *sink);

#ifdef __cplusplus
}
#endif

#endif
