/* The least that a program can do: one upload, one launch and one read-back. */
#include "common.h"

int main(void) {
    start();
    round_trip(advance, 1);
}
