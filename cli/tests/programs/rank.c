/* Rank N of an Open MPI job makes N + 1 launches. */
#include "common.h"

int main(void) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    REQUIRE(rank);
    start();
    for (int i = 0; i <= atoi(rank); i++)
        round_trip(advance, i);
}
