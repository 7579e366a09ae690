/* Looks at each result in each pass, and keeps those that were wrong. */
#include "judge.h"

#include <stdlib.h>
#include <string.h>

/* No more looks at a result are kept from the runs of a loop. */
#define MAX_LOOP_LOOKS 8

suspect **suspects;
size_t check_count;
unsigned long matched;
int pass_fill;

static size_t next_check, check_room;
static long run_number;
/* How many more bytes of wrong results may be kept. Further pieces are judged by their hashes. */
static size_t room = (size_t)2 << 30;
/* Whether words have been written that either the program or the device wrote on the tape. */
static int has_contest;

/* In a later pass: whether each result is wanted, and where its bytes go. */
static FILE *wanted_list, *served;

/* What data.bin says of one piece. An offset is one more than it is, or 0 for none. */
typedef struct {
    hash128 recorded;
    uint64_t expected, marks;
} entry;

void start_run(long number) {
    run_number = number;
    next_check = 0;
}

static int has_hash(const byte *bytes, size_t size, hash128 wanted) {
    hash128 found = hash(bytes, size);
    return found.low == wanted.low && found.high == wanted.high;
}

static byte *copy(const byte *bytes, size_t size) {
    return memcpy(allocate(size), bytes, size);
}

/* Finds the recorded bytes from their hash, if they differ from ours only in free bytes, and those
 * held zeros or a copy of one of the three lanes before them. */
static byte *guess(const result *about, hash128 recorded, const byte *marks, const byte *got, size_t size) {
    byte *bytes = copy(got, size);
    for (size_t lanes = 0; marks && lanes <= (about->flags & PADDED ? 3u : 0u); lanes++) {
        size_t back = lanes * ruler_for(about).size;
        for (size_t at = 0; at < size; at++)
            if (marks[at] == FREE_BYTE)
                bytes[at] = back && back <= at ? got[at - back] : 0;
        if (has_hash(bytes, size, recorded))
            return bytes;
    }
    free(bytes);
    return NULL;
}

static likeness compare_piece(const result *about, const byte *expected, const byte *marks, const byte *got, size_t size) {
    ruler by = ruler_for(about);
    likeness worst = SAME;
    /* The hash may cover memory that nothing wrote, beside at most what the program uploaded. */
    if (!expected)
        return marks && (about->flags & NO_WRITER || !memchr(marks, STEADY_BYTE, size)) ? SAME : WRONG;
    for (size_t at = 0; at < size && worst != WRONG; at += by.size) {
        likeness one = compare(&by, expected + at, marks ? marks + at : NULL, got + at, size - at < by.size ? size - at : by.size);
        worst = one > worst ? one : worst;
    }
    return worst;
}

/* A sum that the order of the elements does not change. */
static uint64_t weigh(const result *about, const byte *bytes, size_t size) {
    uint64_t sum = 0;
    for (size_t at = 0, step = ruler_for(about).size; at < size; at += step)
        sum += hash(bytes + at, size - at < step ? size - at : step).low;
    return sum;
}

/* Takes the freedom from bytes that the baseline always wrote: from `all`, or where eight in a row
 * still hold a poison. */
static void hold_to_writing(byte *marks, const byte *got, size_t size, int all) {
    for (size_t at = 0; all && at < size; at++)
        marks[at] = marks[at] == WRITTEN_BYTE ? STEADY_BYTE : marks[at];
    for (size_t at = 0; at + 8 <= size; at += 8) {
        size_t len = 0;
        while (len < 8 && marks[at + len] == WRITTEN_BYTE && got[at + len] == got[at])
            len++;
        if (len == 8 && (got[at] == 0xa5 || got[at] == 0x5a))
            memset(marks + at, STEADY_BYTE, 8);
    }
}

static suspect *suspect_for(size_t check, const result *about, size_t size) {
    if (!suspects[check]) {
        suspect *one = suspects[check] = allocate(sizeof *one);
        *one = (suspect){.about = *about, .size = size, .piece_count = (size + PIECE - 1) / PIECE, .is_reordered = 1};
        one->pieces = allocate(one->piece_count * sizeof *one->pieces);
        /* It was right in the runs before this one. */
        if (run_number)
            one->fills[one->looks++] = pass_fill;
    }
    return suspects[check];
}

static version keep(const dispute *piece, int looks, const byte *got) {
    version seen = {1, hash(got, piece->size).low, NULL};
    for (int look = 0; look < looks; look++)
        if (piece->versions[look].is_wrong && piece->versions[look].hash == seen.hash)
            return piece->versions[look];
    if (room >= piece->size) {
        room -= piece->size;
        seen.bytes = copy(got, piece->size);
    }
    return seen;
}

/* Whether a look that finds it right would be the first to find some piece so. */
static int would_be_news(const suspect *one) {
    for (size_t index = 0; index < one->piece_count; index++) {
        int wrong = 0;
        while (one->pieces[index] && wrong < one->looks && one->pieces[index]->versions[wrong].is_wrong)
            wrong++;
        if (one->pieces[index] && wrong == one->looks)
            return 1;
    }
    return 0;
}

/* Whether it has other values than on the baseline's device, and is wrong in nothing else. */
static int has_only_other_values(const result *about, const entry *entries, const byte *bytes, size_t size) {
    int only = about->flags & KEEPS_VALUES && !(has_tolerance() && ruler_for(about).kind == FLOATS) &&
               weigh(about, bytes, size) != about->values;
    for (size_t at = 0; only && at < size; at += PIECE, entries++) {
        size_t len = size - at < PIECE ? size - at : PIECE;
        byte *marks = entries->marks ? load(entries->marks - 1, len) : NULL;
        byte *expected = entries->expected ? load(entries->expected - 1, len) : NULL;
        if (marks)
            hold_to_writing(marks, bytes + at, len, 0);
        only = has_hash(bytes + at, len, entries->recorded) || compare_piece(about, expected, marks, bytes + at, len) <= TOLERATED;
        free(marks);
        free(expected);
    }
    return only;
}

static void look_at(size_t check, const result *about, const byte *bytes, size_t size, int is_first_pass) {
    size_t count = (size + PIECE - 1) / PIECE;
    entry *entries = load(about->pieces, count * sizeof *entries);
    int is_kept = !is_first_pass || !suspects[check] || suspects[check]->looks < MAX_LOOP_LOOKS;
    int is_wrong = 0, is_weighed = about->flags & ORDER_MATTERS;
    int has_other_values = has_only_other_values(about, entries, bytes, size);
    uint64_t balance = 0;
    for (size_t index = 0; index < count; index++) {
        const byte *got = bytes + index * PIECE;
        size_t len = index + 1 < count ? PIECE : size - index * PIECE;
        dispute *piece = suspects[check] ? suspects[check]->pieces[index] : NULL;
        if (has_hash(got, len, entries[index].recorded)) {
            if (piece && !piece->expected)
                piece->expected = copy(got, len);
            continue;
        }
        byte *marks = entries[index].marks ? load(entries[index].marks - 1, len) : NULL;
        if (marks)
            hold_to_writing(marks, got, len, has_other_values);
        byte *expected = entries[index].expected ? load(entries[index].expected - 1, len)
                                                 : guess(about, entries[index].recorded, marks, got, len);
        if ((is_weighed = is_weighed && expected))
            balance += weigh(about, expected, len) - weigh(about, got, len);
        int is_piece_wrong = compare_piece(about, expected, marks, got, len) > TOLERATED;
        is_wrong |= is_piece_wrong;
        if (is_piece_wrong && is_kept) {
            suspect *one = suspect_for(check, about, size);
            if (!piece) {
                piece = one->pieces[index] = allocate(sizeof *piece);
                *piece = (dispute){.size = len, .marks = marks ? copy(marks, len) : NULL};
            }
            if (expected && !piece->expected)
                piece->expected = copy(expected, len);
            piece->versions[one->looks] = keep(piece, one->looks, got);
        }
        free(marks);
        free(expected);
    }
    free(entries);

    int is_blank = about->flags & BLANK, is_tainted = has_contest && about->flags & FOLLOWS_CONTEST && !is_blank;
    if (is_wrong || is_tainted || suspects[check]) {
        suspect *one = suspect_for(check, about, size);
        one->times += is_first_pass && (is_wrong || is_tainted);
        one->was_wrong |= is_wrong;
        one->is_reordered &= !is_wrong || has_other_values || (is_weighed && !balance);
        if (is_kept || (!is_wrong && would_be_news(one)))
            one->fills[one->looks++] = pass_fill;
    }
    has_contest |= is_wrong && about->flags & CONTESTED && !tape.has_baseline;
    matched += is_first_pass && !is_wrong && !is_tainted && !is_blank && !(about->flags & (UNSEEN | CONTESTED));
}

static void check(const result *about, const byte *bytes, size_t size) {
    size_t number = next_check++;
    if (served) {
        if (fgetc(wanted_list) == 1)
            fwrite(bytes, 1, size, served);
        return;
    }
    if (number == check_room && !(suspects = realloc(suspects, (check_room = 2 * number + 64) * sizeof *suspects)))
        give_up("out of memory");
    if (number == check_count)
        suspects[check_count++] = NULL;
    if (about->flags & DECLARED_FREE)
        matched += !(about->flags & (UNSEEN | CONTESTED));
    else
        look_at(number, about, bytes, size, 1);
}

void expect(place where, result about) {
    byte *got = read_back(where);
    check(&about, got, where.size);
    free(got);
}

void contest(place where, uint64_t before, uint64_t after, result about) {
    byte *now = read_back(where), *old = load(before, where.size), *fresh = load(after, where.size);
    /* A word that this device has changed is judged where the program reads it. */
    for (size_t at = 0; at < where.size; at += 4) {
        size_t size = where.size - at < 4 ? where.size - at : 4;
        if (memcmp(now + at, old + at, size))
            memcpy(now + at, fresh + at, size);
    }
    check(&about, now, where.size);
    free(now);
    free(old);
    free(fresh);
}

void write_wanted(FILE *file) {
    for (size_t number = 0; number < check_count; number++)
        fputc(suspects[number] != NULL, file);
}

void serve_wanted(FILE *wanted, FILE *results) {
    wanted_list = wanted;
    served = results;
}

void see_served(FILE *results) {
    for (size_t number = 0; number < check_count; number++) {
        const suspect *one = suspects[number];
        byte *got = one ? allocate(one->size) : NULL;
        if (one && fread(got, 1, one->size, results) == one->size)
            look_at(number, &one->about, got, one->size, 0);
        free(got);
    }
}
