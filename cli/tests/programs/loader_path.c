/* Prints the path of the system's OpenCL loader. */
#include "common.h"
#include <dlfcn.h>
#include <link.h>

int main(void) {
    struct link_map *map;
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    REQUIRE(loader && dlinfo(loader, RTLD_DI_LINKMAP, &map) == 0);
    fputs(realpath(map->l_name, NULL), stdout);
}
