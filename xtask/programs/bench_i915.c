/* `objects N COUNT` makes COUNT empty submissions of N objects. `pages N COUNT` changes N pages of
 * 256 MiB before each submission. `floor 0 COUNT` only reads that memory. */
#include "../../cli/tests/programs/i915/device.h"
#include "result.h"

enum { SIZE = 256 << 20 };

/* The first object has `size` bytes, and the last is an empty batch. */
static struct drm_i915_gem_execbuffer2 submission(int fd, uint32_t objects, uint64_t size)
{
    struct drm_i915_gem_exec_object2 *all = calloc(objects, sizeof *all);
    for (uint32_t i = 0; i < objects; i++) {
        all[i].handle = create(fd, i ? PAGE : size);
        all[i].offset = i ? (uint64_t)i << 16 : 1 << 30;
        all[i].flags = EXEC_OBJECT_PINNED;
    }
    put(fd, all[objects - 1].handle, 0, &(uint32_t){0x0a << 23}, 4);
    return (struct drm_i915_gem_execbuffer2){.buffers_ptr = POINTER(all), .buffer_count = objects};
}

static struct result objects(int fd, uint32_t objects, long count)
{
    struct drm_i915_gem_execbuffer2 exec = submission(fd, objects, PAGE);
    CHECK(attempt(fd, DRM_IOCTL_I915_GEM_EXECBUFFER2, &exec) == 0);
    int64_t start = now();
    for (long i = 0; i < count; i++)
        CHECK(attempt(fd, DRM_IOCTL_I915_GEM_EXECBUFFER2, &exec) == 0);
    return (struct result){now() - start, count};
}

static struct result pages(int fd, long pages, long count)
{
    struct drm_i915_gem_execbuffer2 exec = submission(fd, 2, SIZE);
    uint32_t handle = ((struct drm_i915_gem_exec_object2 *)(uintptr_t)exec.buffers_ptr)->handle;
    uint32_t *big = map(fd, handle, SIZE, I915_MMAP_OFFSET_WB);
    memset(big, 1, SIZE);
    if (pages == 0)
        return plain_read(big, SIZE, count);
    int64_t start = 0;
    for (long turn = -1; turn < count; turn++) {
        for (long page = 0; page < pages; page++)
            big[((turn + 1) * pages + page) * 617 % (SIZE / PAGE) * (PAGE / 4)]++;
        CHECK(attempt(fd, DRM_IOCTL_I915_GEM_EXECBUFFER2, &exec) == 0);
        wait_for(fd, handle);
        if (turn < 0)
            start = now();
    }
    return (struct result){now() - start, 2 * count};
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    int fd = open_device();
    /* IGT's tracer names its file after these. */
    printf("device %d.%d\n", getpid(), fd);
    long size = atol(argv[2]), count = atol(argv[3]);
    return report(strcmp(argv[1], "objects") ? pages(fd, size, count) : objects(fd, size, count));
}
