/* A link in a chain of libraries, each of which finds the next with RTLD_NEXT. A dlsym that took
 * another library for its caller would skip a link or loop. */
#define _GNU_SOURCE
#include <dlfcn.h>

int chain(int depth) {
    int (*next)(int) = dlsym(RTLD_NEXT, "chain");
    if (depth > 4)
        return -1;
    return LINK + 10 * (next ? next(depth + 1) : 0);
}
