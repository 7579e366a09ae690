/* What the parts of the judge share. It follows the same rules as `gputape replay`. */
#ifndef JUDGE_H
#define JUDGE_H

#include "support.h"

typedef unsigned char byte;

/* A result is judged in pieces of this size, for which the tape may have only a hash. */
#define PIECE ((size_t)64 << 10)

/* ruler.c compares one element with what is expected. */

/* What a byte is allowed. A loose float may move by a rounding error. A written byte is free too, and
 * every pass of the baseline wrote it. */
enum { STEADY_BYTE, LOOSE_BYTE, FREE_BYTE, WRITTEN_BYTE };
/* IF_FLOAT is within the tolerance as a float, and may be no float. */
typedef enum { SAME, TOLERATED, IF_FLOAT, WRONG } likeness;

typedef struct {
    number_kind kind;
    size_t size;
    retyping retyped;
    double spread;
} ruler;

/* Takes what follows --tolerance. */
void set_tolerance(char *text);
int has_tolerance(void);
ruler ruler_for(const result *about);
/* `marks` is NULL if every byte is steady. `size` is less than the ruler's only at a result's end. */
likeness compare(const ruler *by, const byte *expected, const byte *marks, const byte *got, size_t size);
/* Whether two wrong values of an element are wrong in the same way. */
int is_steady(const ruler *by, const byte *expected, const byte *first, const byte *again, size_t size);
void print_number(const ruler *by, const byte *bytes, size_t size);

/* checks.c looks at each result in each pass, and keeps those that were wrong. */

#define MAX_LOOKS 32
/* The fill of a pass that is not poisoned. */
#define NO_FILL (-1)

/* What a piece held when it was wrong. Its bytes are NULL once too many are kept. */
typedef struct {
    int is_wrong;
    uint64_t hash;
    const byte *bytes;
} version;

/* A piece that has been wrong. `expected` is NULL while only its hash is known. */
typedef struct {
    size_t size;
    byte *expected, *marks;
    version versions[MAX_LOOKS];
} dispute;

typedef struct {
    result about;
    size_t size, piece_count;
    /* One for each piece, NULL for those that were always right. */
    dispute **pieces;
    /* The fill at each look, and in how many runs of the first pass it was wrong. */
    int looks, fills[MAX_LOOKS];
    unsigned long times;
    /* Whether it has been wrong at all, and whether only ever by the order of its values. */
    int was_wrong, is_reordered;
} suspect;

/* By the number of the check in a run. Most are NULL. */
extern suspect **suspects;
extern size_t check_count;
extern unsigned long matched;
/* What new memory holds in this pass. */
extern int pass_fill;

void start_run(long number);
/* A later pass runs in another process. This one says which results it wants, and judges their bytes. */
void write_wanted(FILE *file);
void serve_wanted(FILE *wanted, FILE *results);
void see_served(FILE *results);

/* judge.c asks for more passes until it can rule on each suspect. */

/* The fill of the first pass. `is_own` says that it runs the recorded kernels on the recorded device. */
int first_fill(int is_own);
/* `pass` makes one, with this fill and number, and says whether it finished. */
void make_more_passes(int (*pass)(int fill, int number));
/* Prints the verdict, and returns the exit status. */
int report(void);

#endif
