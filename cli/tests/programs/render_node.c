/* Uses OpenCL, and with "program", first opens a render node itself, as a video library does. */
#include "common.h"
#include <fcntl.h>

int main(void) {
    if (is("program"))
        REQUIRE(open("/dev/dri/renderD128", O_RDWR) >= 0);
    start();
    round_trip(advance, 1);
}
