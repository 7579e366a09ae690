/* Uses i915 directly. With no arguments, it has the copy engine fill one buffer and copy it to another.
 * With OBJECTS and COUNT, it makes that many empty submissions and prints their time in nanoseconds,
 * and its process id and descriptor. */
#include <time.h>

#include "../../cli/tests/programs/i915/device.h"

static void demo(int fd) {
    uint32_t picture = create(fd, 4 * PAGE), duplicate = create(fd, 4 * PAGE);
    Batch batch = {.fd = fd};
    fill(&batch, picture, 4, 0xff336699);
    store(&batch, picture, 0, 42);
    submit(&batch);
    copy_now(fd, duplicate, picture, 4);
    printf("The copy starts with %u, %#x\n", get(fd, duplicate, 0), get(fd, duplicate, 4));
}

static long long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static void benchmark(int fd, uint32_t objects, long count) {
    struct drm_i915_gem_exec_object2 *all = calloc(objects, sizeof *all);
    for (uint32_t i = 0; i < objects; i++) {
        all[i].handle = create(fd, PAGE);
        all[i].offset = (i + 1ull) << 16;
        all[i].flags = EXEC_OBJECT_PINNED;
    }
    put(fd, all[objects - 1].handle, 0, &(uint32_t){0x0a << 23}, 4);
    struct drm_i915_gem_execbuffer2 exec = {.buffers_ptr = POINTER(all), .buffer_count = objects};
    long long start = nanoseconds();
    for (long i = 0; i < count; i++) CHECK(attempt(fd, DRM_IOCTL_I915_GEM_EXECBUFFER2, &exec) == 0);
    printf("%lld %d.%d\n", nanoseconds() - start, getpid(), fd);
}

int main(int count, char **arguments) {
    if (count == 3)
        benchmark(open_device(), atoi(arguments[1]), atol(arguments[2]));
    else
        demo(open_device());
}
