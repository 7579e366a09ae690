/* Compares results with the recorded ones, and tells a wrong result from an unstable one. */
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK ((size_t)64 << 10)

double tolerance;

/* An element, or a block if only hashes were recorded, that has been wrong in one way every time. */
struct part {
    uint64_t index, value;
};

/* A result that has been wrong. It is unstable once no part is left, or two equal runs disagree. */
static struct suspect {
    size_t check, part_size, count;
    struct part *parts;
    uint64_t by_fill[256];
    const char *what;
    /* Where the recorded bytes are, and their type, if `kind` is not negative. */
    uint64_t offset;
    int kind;
} *suspects;
static size_t suspect_count, next_check, checks_seen;
static unsigned long matched;
static int is_counting;

void start_checks(int is_counted) {
    checks_seen = next_check;
    next_check = 0;
    is_counting = is_counted;
}

static uint64_t value_of(const unsigned char *bytes, size_t size, size_t part_size, size_t index) {
    size_t at = index * part_size, len = size - at < part_size ? size - at : part_size;
    uint64_t word = 0;
    return part_size > sizeof word ? hash(bytes + at, len).low : *(uint64_t *)memcpy(&word, bytes + at, len);
}

static void add_part(struct suspect *found, const unsigned char *bytes, size_t size, size_t index) {
    if (!found->parts)
        found->parts = allocate((size / found->part_size + 1) * sizeof *found->parts);
    found->parts[found->count++] = (struct part){index, value_of(bytes, size, found->part_size, index)};
}

/* `found` has the parts that are wrong in this run. */
static void conclude(struct suspect found, const unsigned char *bytes, size_t size) {
    struct suspect *known = suspects;
    found.check = next_check++;
    matched += is_counting && !found.count;
    while (known < suspects + suspect_count && known->check != found.check)
        known++;
    if (known < suspects + suspect_count) {
        free(found.parts);
    } else if (!found.count || !is_counting) {
        free(found.parts);
        return;
    } else {
        suspects = realloc(suspects, ++suspect_count * sizeof *suspects);
        if (!suspects)
            give_up("out of memory");
        *(known = &suspects[suspect_count - 1]) = found;
        /* If it was right in an earlier run, it has changed. */
        known->count *= found.check >= checks_seen;
    }
    uint64_t whole = hash(bytes, size).low | 1, before = known->by_fill[fill];
    size_t left = 0;
    for (size_t i = 0; i < known->count && (!before || before == whole); i++)
        if (known->parts[i].value == value_of(bytes, size, known->part_size, known->parts[i].index))
            known->parts[left++] = known->parts[i];
    known->count = left;
    known->by_fill[fill] = whole;
}

static double as_float(const unsigned char *bytes, size_t size) {
    float single;
    double wide;
    uint16_t half;
    if (size == sizeof single)
        return *(float *)memcpy(&single, bytes, size);
    if (size == sizeof wide)
        return *(double *)memcpy(&wide, bytes, size);
    memcpy(&half, bytes, sizeof half);
    int exponent = half >> 10 & 31;
    if (exponent == 31)
        return half & 1023 ? NAN : half >> 15 ? -INFINITY : INFINITY;
    wide = (double)((half & 1023) + (exponent ? 1024 : 0)) * (double)(1ul << (exponent ? exponent : 1)) / 33554432.0;
    return half >> 15 ? -wide : wide;
}

static int is_tolerated(double one, double other) {
    double apart = one > other ? one - other : other - one, size = one < 0 ? -one : one;
    int is_near = isfinite(apart) && (apart <= tolerance || apart <= tolerance * size);
    return tolerance > 0 && (is_near || (isnan(one) && isnan(other)));
}

static void show(char *out, size_t room, const unsigned char *bytes, number_kind kind, size_t size) {
    unsigned long long word = 0, sign = 1ull << (8 * size - 1);
    memcpy(&word, bytes, size);
    if (kind == FLOATS)
        snprintf(out, room, "%.9g", as_float(bytes, size));
    else if (kind == SIGNED)
        snprintf(out, room, "%lld", (long long)((word ^ sign) - sign));
    else
        snprintf(out, room, kind == UNSIGNED ? "%llu" : "0x%08llx", word);
}

void expect(place where, const char *what, uint64_t offset, number_kind kind, size_t element_size) {
    unsigned char *got = read_back(where), *wanted = load(offset, where.size);
    struct suspect found = {.part_size = element_size, .what = what, .offset = offset, .kind = (int)kind};
    for (size_t at = 0; at < where.size; at += element_size) {
        size_t size = where.size - at < element_size ? where.size - at : element_size;
        if (memcmp(got + at, wanted + at, size) &&
            !(kind == FLOATS && size == element_size && is_tolerated(as_float(wanted + at, size), as_float(got + at, size))))
            add_part(&found, got, where.size, at / element_size);
    }
    /* The last element may be short, and then has no type. */
    if (found.count && (found.parts[found.count - 1].index + 1) * element_size > where.size)
        found.kind = -1;
    conclude(found, got, where.size);
    free(got);
    free(wanted);
}

void expect_hashes(place where, const char *what, uint64_t offset) {
    size_t blocks = (where.size + BLOCK - 1) / BLOCK;
    unsigned char *got = read_back(where);
    hash128 *wanted = load(offset, blocks * sizeof *wanted);
    struct suspect found = {.part_size = BLOCK, .what = what, .kind = -1};
    for (size_t block = 0; block < blocks; block++)
        if (wanted[block].low != value_of(got, where.size, BLOCK, block))
            add_part(&found, got, where.size, block);
    conclude(found, got, where.size);
    free(got);
    free(wanted);
}

static size_t count_steady(void) {
    size_t count = 0;
    for (size_t i = 0; i < suspect_count; i++)
        count += suspects[i].count != 0;
    return count;
}

int has_suspects(void) {
    return count_steady() != 0;
}

void write_suspects(int descriptor) {
    FILE *file = fdopen(descriptor, "wb");
    for (const struct suspect *one = suspects; file && one < suspects + suspect_count; one++) {
        fwrite(one, sizeof *one, 1, file);
        fwrite(one->parts, sizeof *one->parts, one->count, file);
    }
    if (file)
        fclose(file);
}

/* Keeps the parts that the other process has too. Both lists are in order. */
static void keep_shared(struct suspect *own, const struct part *other, const struct part *end) {
    size_t left = 0;
    for (size_t i = 0; i < own->count; i++) {
        while (other < end && other->index < own->parts[i].index)
            other++;
        if (other < end && other->index == own->parts[i].index && other->value == own->parts[i].value)
            own->parts[left++] = own->parts[i];
    }
    own->count = left;
}

void compare_suspects(int descriptor) {
    FILE *file = fdopen(descriptor, "rb");
    struct suspect other;
    while (file && fread(&other, sizeof other, 1, file) == 1) {
        struct part *parts = allocate(other.count * sizeof *parts);
        size_t count = fread(parts, sizeof *parts, other.count, file);
        for (struct suspect *own = suspects; own < suspects + suspect_count; own++)
            if (own->check == other.check && count == other.count)
                keep_shared(own, parts, parts + count);
        free(parts);
    }
    if (file)
        fclose(file);
}

static void print_difference(const struct suspect *one) {
    size_t index = (size_t)one->parts->index, size = one->part_size;
    if (one->kind < 0) {
        printf("DIFFERS %s: within the %zu bytes from byte %zu\n", one->what, size, index * size);
        return;
    }
    char values[2][32];
    unsigned char *wanted = load(one->offset + index * size, size);
    show(values[0], sizeof *values, (const unsigned char *)&one->parts->value, (number_kind)one->kind, size);
    show(values[1], sizeof *values, wanted, (number_kind)one->kind, size);
    printf("DIFFERS %s: element %zu is %s, not %s (%zu differ)\n", one->what, index, values[0], values[1], one->count);
    free(wanted);
}

int report_checks(void) {
    for (const struct suspect *one = suspects; one < suspects + suspect_count; one++)
        if (one->count)
            print_difference(one);
        else
            printf("unstable %s: it changes from run to run, or with what new memory holds\n", one->what);
    printf("Results: %lu matched, %zu differed, %zu unstable.\n", matched, count_steady(), suspect_count - count_steady());
    return has_suspects();
}
