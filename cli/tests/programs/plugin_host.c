/* Opens a plug-in that links OpenCL, and calls it: `plugin_host plain|deepbind PLUGIN`. */
#include "common.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    void *plugin = dlopen(argv[2], RTLD_NOW | (is("deepbind") ? RTLD_DEEPBIND : 0));
    if (!plugin)
        FAIL("%s", dlerror());
    ((void (*)(void))dlsym(plugin, "twelve_calls"))();
}
