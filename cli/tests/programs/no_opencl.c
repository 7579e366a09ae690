/* A program that does not link OpenCL must not seem to have it, and dlsym must work as ever. */
#include "common.h"
#include <dlfcn.h>

int main(void) {
    REQUIRE(dlsym(RTLD_DEFAULT, "clGetPlatformIDs") == NULL);
    REQUIRE(dlerror() != NULL);
    REQUIRE(dlsym(RTLD_NEXT, "clGetPlatformIDs") == NULL);
    REQUIRE(dlsym(dlopen("libm.so.6", RTLD_NOW), "clGetPlatformIDs") == NULL);
    dlerror();
    REQUIRE(dlsym(RTLD_DEFAULT, "getpid") == (void *)getpid);
    REQUIRE(dlerror() == NULL);
    puts("no OpenCL here");
}
