/* A library that makes the machine seem to have 16 cores. */
#define _GNU_SOURCE
#include <sched.h>
#include <string.h>

int sched_getaffinity(pid_t process, size_t size, cpu_set_t *cores) {
    memset(memset(cores, 0, size), 0xff, 2);
    return 0;
}
