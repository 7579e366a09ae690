/* `app LIBRARY ARGUMENTS...` starts as an app's process does. It attaches the start-up agents of the
 * app com.example. Then it loads LIBRARY in an isolated namespace, which is linked to the default one
 * for the public libraries and to sphal for the vendor's, and calls its `run`. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define HOME "/data/data/com.example"
#define AGENTS HOME "/code_cache/startup_agents"
#define ISOLATED 1ul

void *from_linker(const char *), *exported_namespace(const char *), *open_in(void *, const char *);

static void *found(void *it) {
    if (!it)
        dprintf(2, "app: %s\n", dlerror()), exit(2);
    return it;
}

static void attach_agents(void) {
    DIR *folder = opendir(AGENTS);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char path[512], options[] = HOME;
        if (entry->d_name[0] == '.')
            continue;
        snprintf(path, sizeof path, AGENTS "/%s", entry->d_name);
        int (*attach)(void *, char *, void *) = found(dlsym(found(dlopen(path, RTLD_NOW)), "Agent_OnAttach"));
        if (attach(NULL, options, NULL) != 0)
            exit(2);
    }
}

int main(int count, char **words) {
    attach_agents();
    void *(*create)() = from_linker("__loader_android_create_namespace");
    _Bool (*link)(void *, void *, const char *) = from_linker("__loader_android_link_namespaces");
    void *own = create("classloader-namespace", NULL, "/data/app", ISOLATED, "/data", NULL, main);
    if (!link(own, NULL, "libc.so:libm.so:libdl.so") ||
        !link(own, exported_namespace("sphal"), "libOpenCL.so:libSelf.so"))
        found(NULL);
    int (*run)(int, char **) = found(dlsym(found(open_in(own, words[1])), "run"));
    return run(count - 1, words + 1);
}
