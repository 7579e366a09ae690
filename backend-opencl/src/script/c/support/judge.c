/* Asks for more passes until it can rule on each result that was wrong, and gives the verdict. */
#include "judge.h"

#include <string.h>

/* The fill of each pass. Only the recording's own device, with no baseline, starts with the first. */
static const int schedule[] = {NO_FILL, 0xa5, 0x5a, 0, 0xa5, 0xff, 0, 0x5a, 0xa5, 0x5a, 0, 0xff, 0xa5};
/* So many of them always run after a mismatch, and so many where part of a result races, since the
 * rest may be steady by chance. More run while the later passes have taken less than TIME_FOR_MORE. */
enum { LEAST_PASSES = 5, CAREFUL_PASSES = 9, TIME_FOR_MORE = 2, MAX_LISTED = 20 };

/* Why a mismatch may be no fault. Of several in one result, the last is given. */
typedef enum { NO_DOUBT, TYPE, PADDING, UNINITIALISED, RACE, ORDER, SHARED, UNFINISHED } doubt;

static const char *const explanations[] = {
    [TYPE] = "it is within the tolerance as floats, but an earlier kernel wrote it as another type",
    [PADDING] = "it may be wrong only in padding or in memory that nothing wrote, and the tape cannot tell",
    [UNINITIALISED] = "it changes with what fresh memory holds, so either it is partly uninitialised or the driver dropped a store",
    [RACE] = "it changes from run to run, so either the program races, reads a clock or stores an address, or the driver is sometimes wrong",
    [ORDER] = "it has other values, which another order of atomics or of unordered commands could explain",
    [SHARED] = "it rests on memory that changed on the tape while both sides could write it, and not here",
    [UNFINISHED] = "it has other values, and the passes that would show whether it always does could not finish",
};

/* How a wrong element or piece behaves from pass to pass. UNWRITTEN is wrong only in bytes that still
 * hold the fill. */
typedef enum { STEADY, UNWRITTEN, FOLLOWS_FILL, VARIES, ONLY_IF_FLOAT } behaviour;

typedef struct {
    doubt why;
    int differs, varies;
    /* How many elements differ, and the first of them, or else the first piece that does. */
    size_t count, offset, size;
    const byte *expected, *got;
} ruling;

/* Whether a pass that gives the recorded bytes counts, though fresh memory may have held them. */
static int trusts_luck;
/* Whether the driver is the recorded one, which gives the same padding again. */
static int is_recorded;
static int passes = 1, is_cut_short;

int first_fill(int is_own) {
    is_recorded = is_own;
    trusts_luck = is_own && !tape.has_baseline;
    return schedule[!trusts_luck];
}

/* Whether a baseline has shown that it has just one right value. */
static int is_settled(const suspect *one) {
    return tape.has_baseline && !(one->about.flags & (RACES | ORDER_MATTERS));
}

static int may_pad(const suspect *one) {
    return one->about.flags & MAYBE_PADDED && !is_recorded;
}

/* Whether more passes could change its ruling. */
static int is_open(const suspect *one) {
    return one && one->was_wrong && !is_settled(one) && (tape.has_baseline || !(one->about.flags & CONTESTED));
}

/* `values` has an element at each look, with the right bytes in place of those that no pass wrote. */
static behaviour of_element(const suspect *one, const byte *right, const byte *marks, byte values[][8], size_t size) {
    ruler by = ruler_for(&one->about);
    likeness worst = SAME;
    int steady = 1, is_repeated = 0, has_two_values = 0;
    const byte *filled = NULL;
    for (int look = 0; look < one->looks; look++) {
        likeness like = compare(&by, right, marks, values[look], size);
        worst = like > worst ? like : worst;
        steady &= like == WRONG && is_steady(&by, right, values[0], values[look], size);
        if (like == WRONG && one->fills[look] != NO_FILL) {
            filled = filled ? filled : values[look];
            has_two_values |= memcmp(filled, values[look], size) != 0;
        }
    }
    if (worst != WRONG || steady)
        return steady ? STEADY : worst == IF_FLOAT ? ONLY_IF_FLOAT : UNWRITTEN;
    /* Passes with the same fill must agree, and some must have shown that for a wrong value. */
    for (int look = 0; look < one->looks; look++)
        for (int earlier = 0; earlier < look && one->fills[look] != NO_FILL; earlier++)
            if (one->fills[earlier] == one->fills[look]) {
                if (memcmp(values[earlier], values[look], size))
                    return VARIES;
                is_repeated |= compare(&by, right, marks, values[look], size) == WRONG;
            }
    /* A driver that is sometimes wrong gives one wrong value, where two fills give two. */
    return is_repeated && has_two_values ? FOLLOWS_FILL : VARIES;
}

/* The same for a piece whose bytes are not known. */
static behaviour of_piece(const suspect *one, const dispute *piece) {
    int steady = 1, fills_matter = 0, follows_fill = 1;
    for (int a = 0; a < one->looks; a++)
        for (int b = 0; b < a; b++)
            if (piece->versions[a].hash != piece->versions[b].hash) {
                int are_filled = one->fills[a] != NO_FILL && one->fills[b] != NO_FILL;
                steady = 0;
                fills_matter |= are_filled;
                follows_fill &= !(are_filled && one->fills[a] == one->fills[b]);
            }
    return steady ? STEADY : fills_matter && follows_fill ? FOLLOWS_FILL : VARIES;
}

static void add_doubt(ruling *found, doubt why) {
    found->why = why > found->why ? why : found->why;
}

static void examine_piece(const suspect *one, const dispute *piece, size_t offset, ruling *found) {
    behaviour how = of_piece(one, piece);
    if (is_settled(one) || (how == STEADY && !piece->marks && !may_pad(one))) {
        if (!found->differs)
            *found = (ruling){.why = found->why, .differs = 1, .offset = offset, .size = piece->size};
    } else {
        add_doubt(found, how == STEADY ? PADDING : how == FOLLOWS_FILL ? UNINITIALISED : RACE);
    }
}

/* `samples` has the piece's bytes at each look. */
static void examine_elements(const suspect *one, const dispute *piece, const byte **samples, size_t offset, ruling *found) {
    ruler by = ruler_for(&one->about);
    int was_right = 0, first = NO_FILL, has_two_fills = 0;
    for (int look = 0; look < one->looks; look++) {
        was_right |= !piece->versions[look].is_wrong;
        first = first == NO_FILL ? one->fills[look] : first;
        has_two_fills |= one->fills[look] != NO_FILL && one->fills[look] != first;
    }
    for (size_t at = 0; at < piece->size; at += by.size) {
        size_t size = piece->size - at < by.size ? piece->size - at : by.size;
        const byte *right = piece->expected + at, *marks = piece->marks ? piece->marks + at : NULL;
        int wrong = 0;
        while (wrong < one->looks && compare(&by, right, marks, samples[wrong] + at, size) <= TOLERATED)
            wrong++;
        if (wrong == one->looks)
            continue;
        /* Padding shares its element with bytes that are written, so it is set aside first. */
        byte values[MAX_LOOKS][8];
        for (size_t i = 0; i < size; i++) {
            int holds_fill = has_two_fills;
            for (int look = 0; look < one->looks; look++)
                holds_fill &= one->fills[look] == NO_FILL || samples[look][at + i] == one->fills[look];
            for (int look = 0; look < one->looks; look++)
                values[look][i] = holds_fill ? right[i] : samples[look][at + i];
        }
        behaviour how = of_element(one, right, marks, values, size);
        if (how == ONLY_IF_FLOAT) {
            add_doubt(found, TYPE);
        } else if (may_pad(one) && (offset + at + one->about.padded_from) / by.size % 4 == 3) {
            add_doubt(found, PADDING);
        } else if (how == STEADY || is_settled(one) || (how == UNWRITTEN && tape.has_baseline)) {
            if (!found->count)
                *found = (ruling){found->why, 1, 0, 0, offset + at, size, right, samples[wrong] + at};
            found->count++;
        } else if (how == VARIES) {
            add_doubt(found, RACE);
        } else if (!(trusts_luck && was_right)) {
            /* On the recording's own device, padding that some pass reproduces is no fault. */
            add_doubt(found, UNINITIALISED);
        }
    }
}

static ruling examine(const suspect *one) {
    ruling found = {.why = NO_DOUBT};
    for (size_t index = 0; index < one->piece_count; index++) {
        const dispute *piece = one->pieces[index];
        const byte *samples[MAX_LOOKS];
        int is_known = piece && piece->expected;
        for (int look = 0; is_known && look < one->looks; look++)
            is_known = !!(samples[look] = piece->versions[look].is_wrong ? piece->versions[look].bytes : piece->expected);
        if (is_known)
            examine_elements(one, piece, samples, index * PIECE, &found);
        else if (piece)
            examine_piece(one, piece, index * PIECE, &found);
    }
    found.varies = found.why >= RACE;
    if ((found.differs || found.why) && one->about.flags & CONTESTED && !tape.has_baseline)
        found.why = SHARED;
    else if (found.differs)
        found.why = one->about.flags & ORDER_MATTERS && (!tape.has_baseline || one->is_reordered) ? ORDER : NO_DOUBT;
    found.differs &= !found.why;
    return found;
}

void make_more_passes(int (*pass)(int fill, int number)) {
    int least = LEAST_PASSES, most = LEAST_PASSES, is_needed = 0;
    double start = seconds();
    for (size_t number = 0; number < check_count; number++)
        is_needed |= is_open(suspects[number]);
    for (int next = 1 + !trusts_luck; is_needed && !is_cut_short; next++) {
        for (size_t number = 0; next == LEAST_PASSES && number < check_count; number++) {
            ruling found = is_open(suspects[number]) ? examine(suspects[number]) : (ruling){.why = NO_DOUBT};
            if (found.differs && found.varies) {
                least = CAREFUL_PASSES;
                most = COUNT(schedule);
            }
            /* A fill of ones may yet reproduce it. */
            most += most == LEAST_PASSES && found.why == UNINITIALISED && trusts_luck;
        }
        if (next >= (seconds() - start > TIME_FOR_MORE ? least : most))
            return;
        is_cut_short = !pass(schedule[next], passes++);
    }
}

static void print_difference(const suspect *one, const ruling *found) {
    ruler by = ruler_for(&one->about);
    if (!found->count) {
        printf("DIFFERS %s: within the %zu bytes from byte %zu\n", one->about.what, found->size, found->offset);
        return;
    }
    printf("DIFFERS %s: element %zu is ", one->about.what, found->offset / by.size);
    print_number(&by, found->got, found->size);
    printf(", not ");
    print_number(&by, found->expected, found->size);
    printf(" (%zu differ)\n", found->count);
}

static void print_doubt(const suspect *one, doubt why) {
    printf("inconclusive: %s: %s; ", one->about.what, explanations[why]);
    if (why == TYPE)
        puts("if it is all floats, add type=half, float or double to --tolerance");
    else if (why == UNFINISHED)
        puts("`gputape diff TAPE --against DEVICE` compares it with another device");
    else if (tape.has_baseline)
        printf("if any such result is right, run `gputape baseline TAPE --free %llu`, and export it again\n", one->about.call);
    else
        puts("to settle it, run `gputape baseline TAPE` on a device that you trust, and export it again");
}

int report(void) {
    unsigned long differed = 0, in_doubt = 0, listed = 0;
    const suspect *first_in_doubt = NULL;
    doubt first_doubt = NO_DOUBT;
    int is_contested = 0;
    for (size_t number = 0; number < check_count; number++) {
        const suspect *one = suspects[number];
        if (!one)
            continue;
        ruling found = examine(one);
        if (is_cut_short && passes <= LEAST_PASSES && is_open(one))
            found.why = UNFINISHED;
        /* The contested words were written for the device, so whatever follows from them proves nothing. */
        int is_tainted = is_contested && one->about.flags & FOLLOWS_CONTEST;
        is_contested |= found.why == SHARED;
        found.why = is_tainted ? SHARED : found.why;
        if (found.differs && !found.why) {
            differed += one->times ? one->times : 1;
            if (listed++ < MAX_LISTED)
                print_difference(one, &found);
        } else if (!(one->about.flags & UNSEEN)) {
            *(found.why ? &in_doubt : &matched) += one->times ? one->times : !!found.why;
            if (found.why && !first_in_doubt) {
                first_in_doubt = one;
                first_doubt = found.why;
            }
        }
    }
    printf("Results: %lu matched, %lu differed, %lu inconclusive.\n", matched, differed, in_doubt);
    if (differed)
        return 1;
    if (first_in_doubt)
        print_doubt(first_in_doubt, first_doubt);
    else if (tape.lost)
        printf("inconclusive: %s\n", tape.lost);
    else if (!matched)
        puts("inconclusive: nothing was checked, since the tape has no result; --no-check only runs it");
    return first_in_doubt || tape.lost || !matched ? 3 : 0;
}
