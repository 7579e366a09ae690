/* Part of every Android program here: the linker's namespaces, and what glibc's headers expect. */
#include <dlfcn.h>
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))
#define USE_NAMESPACE 0x200

struct extinfo {
    uint64_t flags, others[4];
    void *namespace;
};

void *android_dlopen_ext(const char *, int, const struct extinfo *);
int *__errno(void);

HIDDEN int *__errno_location(void) { return __errno(); }

HIDDEN void *from_linker(const char *name) { return dlsym(dlopen("ld-android.so", RTLD_NOW), name); }

HIDDEN void *exported_namespace(const char *name) {
    return ((void *(*)(const char *))from_linker("__loader_android_get_exported_namespace"))(name);
}

HIDDEN void *open_in(void *namespace, const char *name) {
    return android_dlopen_ext(name, RTLD_NOW, &(struct extinfo){USE_NAMESPACE, .namespace = namespace});
}
