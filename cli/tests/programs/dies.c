/* Makes the same calls every time, then ends as the argument says with no clean-up. */
#include "common.h"
#include <signal.h>

static void *set_many(void *kernel) {
    for (cl_uint i = 0; i < 2500; i++)
        SET_ARG(kernel, 1, i);
    return NULL;
}

int main(void) {
    start();
    round_trip(advance, 1);
    pthread_join(spawn(set_many, carry), NULL);
    set_many(advance);
    OK(clFlush(queue));
    if (is("kill"))
        raise(SIGKILL);
    else if (is("segv"))
        *(volatile char *)fenced(0) = 1;
    else if (is("abort"))
        abort();
    else if (is("_exit"))
        _exit(7);
    else if (!is("return"))
        UNKNOWN_VARIANT();
}
