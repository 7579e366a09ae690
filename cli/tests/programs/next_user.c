/* Follows the chain of next_library.c, and uses OpenCL. */
#include "common.h"

int chain(int depth);

int main(void) {
    start();
    printf("chain: %d\n", chain(0));
    round_trip(advance, 1);
}
