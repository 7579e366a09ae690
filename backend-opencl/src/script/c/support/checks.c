/* Compares results with the recorded ones, and tells a wrong result from an unstable one. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK ((size_t)64 << 10)

double tolerance;

/* A result that has been wrong. The first block that is wrong stands for it in later runs. */
static struct suspect {
    size_t check, block;
    hash128 hash;
    const char *what;
    char how[160];
    int is_unstable;
} *suspects;
static size_t suspect_count, next_check, checks_seen;
static unsigned long matched;
static int is_counting;

void start_checks(int is_counted) {
    checks_seen = next_check;
    next_check = 0;
    is_counting = is_counted;
}

static hash128 hash_of_block(const unsigned char *bytes, size_t size, size_t block) {
    return hash(bytes + block * BLOCK, size - block * BLOCK < BLOCK ? size - block * BLOCK : BLOCK);
}

static int is_same(hash128 one, hash128 other) {
    return one.low == other.low && one.high == other.high;
}

/* `how` is null for a result that matched. */
static void conclude(const unsigned char *bytes, size_t size, const char *what, size_t block, const char *how) {
    size_t check = next_check++;
    matched += is_counting && !how;
    for (struct suspect *known = suspects; known < suspects + suspect_count; known++)
        if (known->check == check) {
            known->is_unstable |= !is_same(known->hash, hash_of_block(bytes, size, known->block));
            return;
        }
    if (!how || !is_counting)
        return;
    suspects = realloc(suspects, ++suspect_count * sizeof *suspects);
    if (!suspects)
        give_up("out of memory");
    /* If it was right in an earlier run, it has changed. */
    struct suspect *added = &suspects[suspect_count - 1];
    *added = (struct suspect){check, block, hash_of_block(bytes, size, block), what, "", check < checks_seen};
    snprintf(added->how, sizeof added->how, "%s", how);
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
    wide = (double)((half & 1023) + (exponent ? 1024 : 0)) * (double)(1ul << (exponent ? exponent : 1)) / 33554432.0;
    return half >> 15 ? -wide : wide;
}

static int is_tolerated(double one, double other) {
    double apart = one > other ? one - other : other - one, size = one < 0 ? -one : one;
    return tolerance > 0 && (apart <= tolerance || apart <= tolerance * size || (one != one && other != other));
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
    size_t count = 0, first = 0;
    char how[160], values[2][32];
    for (size_t at = 0; at < where.size; at += element_size) {
        size_t size = where.size - at < element_size ? where.size - at : element_size;
        if (!memcmp(got + at, wanted + at, size) ||
            (kind == FLOATS && size == element_size && is_tolerated(as_float(wanted + at, size), as_float(got + at, size))))
            continue;
        if (count++ == 0) {
            first = at;
            show(values[0], sizeof *values, wanted + at, size == element_size ? kind : WORDS, size);
            show(values[1], sizeof *values, got + at, size == element_size ? kind : WORDS, size);
        }
    }
    if (count)
        snprintf(how, sizeof how, "element %zu is %s, not %s (%zu differ)", first / element_size, values[1], values[0], count);
    conclude(got, where.size, what, first / BLOCK, count ? how : NULL);
    free(got);
    free(wanted);
}

void expect_hashes(place where, const char *what, uint64_t offset) {
    size_t blocks = (where.size + BLOCK - 1) / BLOCK, block = 0;
    unsigned char *got = read_back(where);
    hash128 *wanted = load(offset, blocks * sizeof *wanted);
    char how[160];
    while (block < blocks && is_same(wanted[block], hash_of_block(got, where.size, block)))
        block++;
    snprintf(how, sizeof how, "within the 64 KiB from byte %zu of %zu", block * BLOCK, where.size);
    conclude(got, where.size, what, block, block < blocks ? how : NULL);
    free(got);
    free(wanted);
}

static size_t count_steady(void) {
    size_t count = 0;
    for (size_t i = 0; i < suspect_count; i++)
        count += !suspects[i].is_unstable;
    return count;
}

int has_suspects(void) {
    return count_steady() != 0;
}

void write_suspects(int descriptor) {
    FILE *file = fdopen(descriptor, "wb");
    if (file) {
        fwrite(suspects, sizeof *suspects, suspect_count, file);
        fclose(file);
    }
}

void compare_suspects(int descriptor) {
    FILE *file = fdopen(descriptor, "rb");
    struct suspect other;
    while (file && fread(&other, sizeof other, 1, file) == 1)
        for (struct suspect *own = suspects; own < suspects + suspect_count; own++)
            own->is_unstable |= own->check == other.check && !is_same(own->hash, other.hash);
    if (file)
        fclose(file);
}

int report_checks(void) {
    for (const struct suspect *one = suspects; one < suspects + suspect_count; one++)
        if (one->is_unstable)
            printf("unstable %s: it changes from run to run, or with what new memory holds\n", one->what);
        else
            printf("DIFFERS %s: %s\n", one->what, one->how);
    printf("Results: %lu matched, %zu differed, %zu unstable.\n", matched, count_steady(), suspect_count - count_steady());
    return has_suspects();
}
