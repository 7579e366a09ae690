/* Compares one element of a result with what is expected there. */
#include "judge.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A reference is seen only a few times, so a loose float may move this many times as far as it did there. */
#define SLACK_FACTOR 16
/* A float that moves by less than this part of its distance from the right value is steadily wrong. */
#define JITTER 1e-3

/* A bound that was not given is negative. `size` is that of the floats in results of no sure type. */
static struct {
    double absolute, relative, ulps;
    size_t size;
} tolerance = {-1, -1, -1, 0};

int has_tolerance(void) {
    return tolerance.absolute >= 0 || tolerance.relative >= 0 || tolerance.ulps >= 0;
}

void set_tolerance(char *text) {
    for (char *item = strtok(text, ", "); item; item = strtok(NULL, ", ")) {
        char *equals = strchr(item, '='), *value = equals ? equals + 1 : item, *end;
        double number = strtod(value, &end);
        int is_bound = end != value && !*end && number >= 0;
        if (is_bound && !equals)
            tolerance.absolute = tolerance.relative = number;
        else if (is_bound && !strncmp(item, "abs=", 4))
            tolerance.absolute = number;
        else if (is_bound && !strncmp(item, "rel=", 4))
            tolerance.relative = number;
        else if (is_bound && (!strncmp(item, "ulp=", 4) || !strncmp(item, "ulps=", 5)))
            tolerance.ulps = number;
        else if (!strcmp(item, "type=half") || !strcmp(item, "type=float") || !strcmp(item, "type=double"))
            tolerance.size = *value == 'h' ? 2 : *value == 'f' ? 4 : 8;
        else
            give_up("--tolerance takes a number, or abs=X, rel=X, ulp=N and type=half|float|double");
    }
    if (!has_tolerance())
        give_up("--tolerance needs a bound: abs=X, rel=X or ulp=N");
    if (!tape.has_result_bytes)
        give_up("--tolerance needs the results themselves, and the tape had only their hashes; "
                "run `gputape baseline` on it, and export it again");
}

ruler ruler_for(const result *about) {
    int is_sure = about->kind == FLOATS && about->retyped == NEVER_RETYPED;
    if (tolerance.size && !is_sure)
        return (ruler){FLOATS, tolerance.size, NEVER_RETYPED, about->spread};
    return (ruler){about->kind, about->element_size, about->retyped, about->spread};
}

static uint64_t bits(const byte *bytes, size_t size) {
    uint64_t word = 0;
    while (size--)
        word = word << 8 | bytes[size];
    return word;
}

static double as_float(const byte *bytes, size_t size) {
    float single;
    double wide;
    if (size == sizeof single)
        return *(float *)memcpy(&single, bytes, size);
    if (size == sizeof wide)
        return *(double *)memcpy(&wide, bytes, size);
    uint64_t half = bits(bytes, 2), exponent = half >> 10 & 31;
    if (exponent == 31)
        return half & 1023 ? NAN : half >> 15 ? -INFINITY : INFINITY;
    wide = (double)(((half & 1023) + (exponent ? 1024 : 0)) << (exponent ? exponent : 1)) / 33554432.0;
    return half >> 15 ? -wide : wide;
}

static double magnitude(double value) {
    return value < 0 ? -value : value;
}

static int covers(double value, double distance) {
    return distance <= tolerance.absolute ||
           (tolerance.relative >= 0 && distance <= tolerance.relative * magnitude(value));
}

static int is_tolerated(const byte *one, const byte *other, size_t size) {
    double a = as_float(one, size), b = as_float(other, size);
    if (!isfinite(a) || !isfinite(b))
        return has_tolerance() && (a == b || (isnan(a) && isnan(b)));
    /* Without their signs, neighbouring numbers differ by one. */
    uint64_t sign = (uint64_t)1 << (8 * size - 1), x = bits(one, size), y = bits(other, size);
    uint64_t ulps = (x ^ y) & sign ? (x & ~sign) + (y & ~sign) : x > y ? x - y : y - x;
    return covers(magnitude(a) > magnitude(b) ? a : b, magnitude(a - b)) || (double)ulps <= tolerance.ulps;
}

/* The bits of a small integer are, as a float, subnormal or a NaN. */
static int looks_like_an_integer(const byte *bytes, size_t size) {
    double value = as_float(bytes, size), least_normal = size == 2 ? 0x1p-14 : size == 4 ? 0x1p-126 : 0x1p-1022;
    return bits(bytes, size) && (isnan(value) || magnitude(value) < least_normal);
}

likeness compare(const ruler *by, const byte *expected, const byte *marks, const byte *got, size_t size) {
    size_t same = 0;
    while (same < size && (expected[same] == got[same] || (marks && marks[same] >= FREE_BYTE)))
        same++;
    if (same == size)
        return SAME;
    if (by->kind != FLOATS || size != by->size)
        return WRONG;
    if (is_tolerated(expected, got, size)) {
        if (by->retyped == NEVER_RETYPED)
            return TOLERATED;
        if (looks_like_an_integer(expected, size) || looks_like_an_integer(got, size))
            return WRONG;
        return by->retyped == OVERWRITTEN ? TOLERATED : IF_FLOAT;
    }
    /* Movement within the user's tolerance is no movement, so it earns no slack. */
    double right = as_float(expected, size);
    int is_loose = marks && *marks == LOOSE_BYTE && !covers(right, by->spread);
    return is_loose && magnitude(right - as_float(got, size)) <= SLACK_FACTOR * by->spread ? SAME : WRONG;
}

int is_steady(const ruler *by, const byte *expected, const byte *first, const byte *again, size_t size) {
    if (compare(by, first, NULL, again, size) <= TOLERATED)
        return 1;
    if (by->kind != FLOATS || size != by->size)
        return 0;
    double value = as_float(first, size);
    return magnitude(as_float(again, size) - value) < JITTER * magnitude(as_float(expected, size) - value);
}

void print_number(const ruler *by, const byte *bytes, size_t size) {
    unsigned long long word = bits(bytes, size), sign = 1ull << (8 * size - 1);
    if (by->kind == FLOATS && size == by->size)
        printf("%.*g", size == 8 ? 17 : 9, as_float(bytes, size));
    else if (by->kind == SIGNED)
        printf("%lld", (long long)((word ^ sign) - sign));
    else
        printf(by->kind == UNSIGNED ? "%llu" : "0x%08llx", word);
}
