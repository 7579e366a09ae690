/* After one launch, does what the argument names. */
#include "common.h"
#include <signal.h>

static volatile sig_atomic_t signals;

static void count_signal(int number) { signals += number == SIGTERM; }

int main(void) {
    start();
    round_trip(advance, 1);
    if (is("unmapped")) {
        void *value = pages(4096);
        OK(clSetKernelArg(advance, 1, sizeof(cl_uint), value));
        munmap(value, 4096);
        REQUIRE(clSetKernelArg(advance, 9, sizeof(cl_uint), value) == CL_INVALID_ARG_INDEX);
    } else if (is("crash")) {
        clGetPlatformInfo(platform, CL_PLATFORM_NAME, 1024, fenced(0), NULL);
    } else if (is("signals")) {
        signal(SIGTERM, count_signal);
        pause_for_test();
        printf("signals: %d\n", signals);
    } else {
        UNKNOWN_VARIANT();
    }
}
