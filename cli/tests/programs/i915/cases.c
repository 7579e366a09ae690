/* One small use of i915 for each name on the command line. Each checks its own results. */
#include "device.h"

#include <linux/sync_file.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>

static int fd;

/* The second submission reads what the first one computed. */
static void pipeline(int relocate, uint64_t flags) {
    uint32_t a = create(fd, 2 * PAGE), b = create(fd, 2 * PAGE);
    Batch first = {fd, relocate, .exec.flags = flags}, second = first;
    fill(&first, a, 2, 0x11223344);
    store(&first, a, 8, 7);
    submit(&first);
    copy(&second, b, a, 2);
    submit(&second);
    CHECK(get(fd, b, 8) == 7 && get(fd, b, PAGE) == 0x11223344);
}

static void softpin(void) { pipeline(0, 0); }
static void batch_first(void) { pipeline(0, I915_EXEC_BATCH_FIRST); }
static void relocations(void) { pipeline(1, 0); }

/* One batch runs again with the addresses that the kernel wrote back. */
static void presumed(void) {
    uint32_t from = create(fd, PAGE), to = create(fd, PAGE);
    Batch b = {fd, 1};
    copy(&b, to, from, 1);
    finish(&b);
    for (uint32_t round = 1; round <= 3; round++) {
        put(fd, from, 0, &round, 4);
        CHECK(attempt(fd, DRM_IOCTL_I915_GEM_EXECBUFFER2, &b.exec) == 0);
        CHECK(get(fd, to, 0) == round && b.objects[0].offset == b.relocations[0].presumed_offset);
        b.exec.flags |= I915_EXEC_NO_RELOC;
    }
}

static void through(uint32_t from, uint32_t *words) {
    uint32_t to = create(fd, 4 * PAGE);
    for (uint32_t page = 0; page < 2; page++) {
        words[page * PAGE / 4 + 1] = 100 + page;
        copy_now(fd, to, from, 4);
        CHECK(get(fd, to, page * PAGE + 4) == 100 + page);
    }
}

static void maps(void) {
    uint32_t a = create(fd, 4 * PAGE), b = create(fd, 4 * PAGE), c = create(fd, 4 * PAGE);
    through(a, map(fd, a, 4 * PAGE, I915_MMAP_OFFSET_WC));
    uint64_t offset = CALL(fd, I915_GEM_MMAP_GTT, drm_i915_gem_mmap_gtt, .handle = b).offset;
    uint32_t *words = mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    through(b, words);
    /* What is written just before a mapping goes must not be lost. */
    words[9] = 9;
    munmap(words, 4 * PAGE);
    copy_now(fd, c, b, 1);
    CHECK(get(fd, c, 36) == 9);
}

static void legacy_map(void) {
    uint32_t a = create(fd, 4 * PAGE);
    through(a, (void *)(uintptr_t)CALL(fd, I915_GEM_MMAP, drm_i915_gem_mmap, .handle = a,
                                       .size = 4 * PAGE, .flags = I915_MMAP_WC).addr_ptr);
}

static void userptr(void) {
    uint32_t *words = mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint32_t handle = CALL(fd, I915_GEM_USERPTR, drm_i915_gem_userptr, POINTER(words), 4 * PAGE).handle;
    through(handle, words);
    store_now(fd, handle, 64, 5);
    wait_for(fd, handle);
    CHECK(words[16] == 5);
    /* A program may free the memory before the handle. */
    munmap(words, 4 * PAGE);
    store_now(fd, create(fd, PAGE), 0, 1);
    destroy(fd, handle);
}

static void properties(void) {
    struct drm_i915_gem_memory_class_instance system = {I915_MEMORY_CLASS_SYSTEM};
    struct drm_i915_gem_create_ext_memory_regions regions = {.num_regions = 1, .regions = POINTER(&system)};
    uint32_t a = CALL(fd, I915_GEM_CREATE_EXT, drm_i915_gem_create_ext, .size = 5000,
                      .extensions = POINTER(&regions)).handle;
    CALL(fd, I915_GEM_SET_TILING, drm_i915_gem_set_tiling, a, I915_TILING_X, 512);
    CALL(fd, I915_GEM_SET_CACHING, drm_i915_gem_caching, a, I915_CACHING_NONE);
    CALL(fd, I915_GEM_MADVISE, drm_i915_gem_madvise, a, I915_MADV_DONTNEED);
    CALL(fd, I915_GEM_MADVISE, drm_i915_gem_madvise, a, I915_MADV_WILLNEED);
    store_now(fd, a, PAGE, 3);
    CALL(fd, I915_GEM_SET_DOMAIN, drm_i915_gem_set_domain, a, I915_GEM_DOMAIN_CPU);
    CHECK(CALL(fd, I915_GEM_BUSY, drm_i915_gem_busy, a).busy == 0 && get(fd, a, PAGE) == 3);
}

static void chained(void) {
    uint32_t result = create(fd, PAGE);
    Batch inner = {fd}, tail = {fd}, outer = {fd};
    store(&inner, result, 0, 1);
    store(&tail, result, 8, 3);
    uint32_t called = finish(&inner), last = finish(&tail);
    emit(&outer, 0x31 << 23 | 1 << 22 | 1 << 8 | wide);
    emit_address(&outer, called, 0, 0);
    store(&outer, result, 4, 2);
    emit(&outer, 0x31 << 23 | 1 << 8 | wide);
    emit_address(&outer, last, 0, 0);
    submit(&outer);
    CHECK(get(fd, result, 0) == 1 && get(fd, result, 4) == 2 && get(fd, result, 8) == 3);
}

static void await(int fence) { CHECK(poll(&(struct pollfd){fence, POLLIN}, 1, 10000) == 1); }

static void fences(void) {
    uint32_t a = create(fd, PAGE), b = create(fd, PAGE);
    Batch first = {fd, .exec.flags = I915_EXEC_FENCE_OUT}, second = first, third = first;
    store(&first, a, 0, 1);
    int one = submit(&first);
    second.exec.flags |= I915_EXEC_FENCE_IN;
    second.exec.rsvd2 = dup(one);
    copy(&second, b, a, 1);
    int two = submit(&second);
    struct sync_merge_data both = {.fd2 = two};
    CHECK(attempt(one, SYNC_IOC_MERGE, &both) == 0);
    close(one), close(two);
    third.exec.flags |= I915_EXEC_FENCE_SUBMIT;
    third.exec.rsvd2 = both.fence;
    store(&third, b, 4, 2);
    await(submit(&third));
    CHECK(get(fd, b, 0) == 1 && get(fd, b, 4) == 2);
}

static uint32_t syncobj(void) { return CALL(fd, SYNCOBJ_CREATE, drm_syncobj_create).handle; }

static int64_t in_ten_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec + 10) * 1000000000ll;
}

static void syncobjs(void) {
    uint32_t a = create(fd, PAGE), done = syncobj(), imported = syncobj();
    struct drm_i915_gem_exec_fence fence = {done, I915_EXEC_FENCE_SIGNAL};
    Batch first = {fd, .exec = {.flags = I915_EXEC_FENCE_ARRAY, .num_cliprects = 1, .cliprects_ptr = POINTER(&fence)}};
    Batch second = first;
    store(&first, a, 0, 1);
    submit(&first);
    int file = CALL(fd, SYNCOBJ_HANDLE_TO_FD, drm_syncobj_handle, done, 1).fd;
    CALL(fd, SYNCOBJ_FD_TO_HANDLE, drm_syncobj_handle, imported, 1, file);
    fence = (struct drm_i915_gem_exec_fence){imported, I915_EXEC_FENCE_WAIT | I915_EXEC_FENCE_SIGNAL};
    store(&second, a, 4, 2);
    submit(&second);

    /* The wait has grown from 32 bytes to 40. */
    uint64_t wait[5] = {POINTER(&imported), in_ten_seconds(), 1};
    CHECK(attempt(fd, DRM_IOWR(0xc3, uint64_t[4]), wait) == 0);
    CHECK(attempt(fd, DRM_IOWR(0xc3, uint64_t[5]), wait) == 0);
    CALL(fd, SYNCOBJ_RESET, drm_syncobj_array, POINTER(&imported), 1);
    struct drm_syncobj_wait never = {POINTER(&imported), 0, 1, DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT};
    CHECK(attempt(fd, DRM_IOCTL_SYNCOBJ_WAIT, &never) == ETIME);
    CALL(fd, SYNCOBJ_SIGNAL, drm_syncobj_array, POINTER(&imported), 1);
    CALL(fd, SYNCOBJ_DESTROY, drm_syncobj_destroy, done);
    CHECK(get(fd, a, 4) == 2);
}

static void timelines(void) {
    uint32_t a = create(fd, PAGE), line = syncobj(), binary = syncobj();
    uint64_t points[] = {1, 2};
    CALL(fd, SYNCOBJ_TIMELINE_SIGNAL, drm_syncobj_timeline_array, POINTER(&line), POINTER(points), 1);
    for (; points[0] < 3; points[0]++, points[1]++) {
        struct drm_i915_gem_exec_fence fences[] = {{line, I915_EXEC_FENCE_WAIT}, {line, I915_EXEC_FENCE_SIGNAL}};
        struct drm_i915_gem_execbuffer_ext_timeline_fences list = {{0}, 2, POINTER(fences), POINTER(points)};
        Batch b = {fd, .exec = {.flags = I915_EXEC_USE_EXTENSIONS, .cliprects_ptr = POINTER(&list)}};
        store(&b, a, 0, points[1]);
        submit(&b);
    }
    CALL(fd, SYNCOBJ_TRANSFER, drm_syncobj_transfer, line, binary, 3);
    CALL(fd, SYNCOBJ_TIMELINE_WAIT, drm_syncobj_timeline_wait, POINTER(&line), POINTER(points), in_ten_seconds(), 1);
    CALL(fd, SYNCOBJ_QUERY, drm_syncobj_timeline_array, POINTER(&line), POINTER(&points[1]), 1);
    CHECK(points[1] == 3 && get(fd, a, 0) == 3);
}

static void contexts(void) {
    uint32_t a = create(fd, PAGE), vm = CALL(fd, I915_GEM_VM_CREATE, drm_i915_gem_vm_control).vm_id;
    I915_DEFINE_CONTEXT_ENGINES_LOAD_BALANCE(balance, 1) = {
        .engine_index = 1, .num_siblings = 1, .engines = {{I915_ENGINE_CLASS_COPY}}};
    I915_DEFINE_CONTEXT_PARAM_ENGINES(engines, 2) = {POINTER(&balance), {{I915_ENGINE_CLASS_RENDER}, {-1, -1}}};
    struct drm_i915_gem_context_create_ext_setparam
        map = {.param = {0, sizeof engines, I915_CONTEXT_PARAM_ENGINES, POINTER(&engines)}},
        space = {{POINTER(&map)}, {0, 0, I915_CONTEXT_PARAM_VM, vm}};
    uint32_t one = CALL(fd, I915_GEM_CONTEXT_CREATE_EXT, drm_i915_gem_context_create_ext,
                        .flags = I915_CONTEXT_CREATE_FLAGS_USE_EXTENSIONS, POINTER(&space)).ctx_id;
    uint32_t two = CALL(fd, I915_GEM_CONTEXT_CREATE, drm_i915_gem_context_create).ctx_id;
    vm = CALL(fd, I915_GEM_CONTEXT_GETPARAM, drm_i915_gem_context_param, one, 0, I915_CONTEXT_PARAM_VM).value;
    CALL(fd, I915_GEM_CONTEXT_SETPARAM, drm_i915_gem_context_param, two, 0, I915_CONTEXT_PARAM_VM, vm);
    CALL(fd, I915_GEM_CONTEXT_SETPARAM, drm_i915_gem_context_param, two, sizeof engines,
         I915_CONTEXT_PARAM_ENGINES, POINTER(&engines));
    CALL(fd, I915_GEM_VM_DESTROY, drm_i915_gem_vm_control, .vm_id = vm);
    for (uint32_t i = 0; i < 2; i++) {
        Batch b = {fd, .exec = {.flags = 1, .rsvd1 = i ? two : one}};
        fill(&b, a, 1, 5 + i);
        submit(&b);
        CHECK(get(fd, a, 0) == 5 + i);
    }
    CALL(fd, I915_GEM_CONTEXT_DESTROY, drm_i915_gem_context_destroy, one);
}

/* What one file's submission wrote, the other file's reads. */
static void share(int other, uint32_t here, uint32_t there) {
    uint32_t to = create(other, PAGE);
    store_now(fd, here, 0, 9);
    wait_for(fd, here);
    destroy(fd, here);
    put(other, there, 4, &(uint32_t){10}, 4);
    copy_now(other, to, there, 1);
    CHECK(get(other, to, 0) == 9 && get(other, to, 4) == 10);
}

static void prime(void) {
    int other = open_device();
    uint32_t here = (create(fd, PAGE), create(fd, PAGE));
    int buffer = CALL(fd, PRIME_HANDLE_TO_FD, drm_prime_handle, here, DRM_RDWR).fd;
    CHECK(CALL(fd, PRIME_FD_TO_HANDLE, drm_prime_handle, .fd = buffer).handle == here);
    uint32_t there = CALL(other, PRIME_FD_TO_HANDLE, drm_prime_handle, .fd = buffer).handle;
    CHECK(CALL(other, PRIME_FD_TO_HANDLE, drm_prime_handle, .fd = dup(buffer)).handle == there);
    share(other, here, there);
    /* One close undoes both imports, and the dma-buf keeps the contents. */
    destroy(other, there);
    uint32_t to = create(fd, PAGE);
    copy_now(fd, to, CALL(fd, PRIME_FD_TO_HANDLE, drm_prime_handle, .fd = buffer).handle, 1);
    CHECK(get(fd, to, 0) == 9);
}

static void flink(void) {
    int other = open_node("card", 0);
    fd = open_node("card", 0);
    uint32_t here = create(fd, PAGE), name = CALL(fd, GEM_FLINK, drm_gem_flink, here).name;
    share(other, here, CALL(other, GEM_OPEN, drm_gem_open, name).handle);
}

static void framebuffer(void) {
    int other = open_node("card", 0);
    fd = open_node("card", 0);
    uint32_t here = create(fd, 4 * PAGE);
    uint32_t id = CALL(fd, MODE_ADDFB, drm_mode_fb_cmd, 0, 1024, 4, PAGE, 32, 24, here).fb_id;
    share(other, here, CALL(other, MODE_GETFB, drm_mode_fb_cmd, id).handle);
}

static void reused_handle(void) {
    uint32_t to = create(fd, 2 * PAGE), first = create(fd, PAGE);
    put(fd, first, 0, &(uint32_t){1}, 4);
    copy_now(fd, to, first, 1);
    CHECK(get(fd, to, 0) == 1);
    destroy(fd, first);
    CHECK(create(fd, 2 * PAGE) == first);
    put(fd, first, PAGE, &(uint32_t){2}, 4);
    copy_now(fd, to, first, 2);
    CHECK(get(fd, to, 0) == 0 && get(fd, to, PAGE) == 2);
}

static void duplicates(void) {
    uint32_t a = create(fd, PAGE);
    int copies[] = {dup(fd), fcntl(fd, F_DUPFD_CLOEXEC, 50), dup2(fd, 60)};
    close(fd);
    /* The number now stands for another file, in which the same handle is another object. */
    CHECK(open_device() == fd && create(fd, 2 * PAGE) == a);
    store_now(fd, a, PAGE, 9);
    for (int i = 0; i < 3; i++) {
        store_now(copies[i], a, 4 * i, i + 1);
        CHECK(get(copies[2], a, 4 * i) == i + 1u);
        close(copies[i]);
    }
}

static void forks(void) {
    uint32_t a = create(fd, PAGE), b = create(fd, PAGE), *words = map(fd, a, PAGE, I915_MMAP_OFFSET_WC);
    words[0] = 1;
    store_now(fd, a, 4, 2);
    wait_for(fd, a);
    if (fork() == 0) {
        words[2] = 3;
        copy_now(fd, b, a, 1);
        store_now(fd, create(fd, PAGE), 0, 4);
        wait_for(fd, b);
        _exit(0);
    }
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    uint32_t c = create(fd, PAGE);
    copy_now(fd, c, b, 1);
    CHECK(get(fd, c, 0) == 1 && get(fd, c, 4) == 2 && get(fd, c, 8) == 3);
}

static void *work(void *unused) {
    uint32_t a = create(fd, PAGE);
    for (uint32_t i = 1; i <= 20; i++) {
        store_now(fd, a, 4 * i, i);
        CHECK(get(fd, a, 4 * i) == i);
    }
    return unused;
}

static void threads(void) {
    pthread_t all[4];
    for (int i = 0; i < 4; i++) pthread_create(&all[i], NULL, work, NULL);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

static void errors(void) {
    const unsigned long execute = DRM_IOCTL_I915_GEM_EXECBUFFER2;
    uint32_t a = create(fd, PAGE);
    Batch b = {fd};
    store(&b, a, 0, 1);
    finish(&b);
#define REFUSED(error, change) \
    do { \
        Batch good = b; \
        change; \
        CHECK(attempt(fd, execute, &b.exec) == error); \
        b = good; \
    } while (0)
    CHECK(attempt(fd, execute, (void *)8) == EFAULT);
    REFUSED(EFAULT, b.exec.buffers_ptr = 8);
    REFUSED(EFAULT, (b.objects[1].relocation_count = 1, b.objects[1].relocs_ptr = 8));
    REFUSED(EFAULT, (b.exec.flags |= I915_EXEC_USE_EXTENSIONS, b.exec.cliprects_ptr = 8));
    REFUSED(ENOENT, b.objects[0].handle = 99);
    REFUSED(ENOENT, b.exec.rsvd1 = 99);
    REFUSED(EINVAL, b.objects[0].offset += 1);
    REFUSED(EINVAL, b.objects[0].offset = b.objects[1].offset);
    REFUSED(EINVAL, b.exec.batch_start_offset = PAGE);
    CHECK(attempt(fd, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){99}) == EINVAL);
    CHECK(attempt(fd, DRM_IOWR(0x9f, uint64_t), &(uint64_t){0}) == EINVAL);
    CHECK(attempt(fd, execute, &b.exec) == 0 && get(fd, a, 0) == 1);
}

/* The batch polls a word that the program stores to after the ioctl. */
static void semaphore(void) {
    uint32_t gate = create(fd, PAGE), a = create(fd, PAGE), *word = map(fd, gate, PAGE, I915_MMAP_OFFSET_WC);
    Batch b = {fd};
    emit(&b, 0x1c << 23 | 1 << 15 | 4 << 12 | 2);
    emit(&b, 1);
    emit_address(&b, gate, 0, 0);
    store(&b, a, 0, 5);
    submit(&b);
    *word = 1;
    usleep(100000);
    copy_now(fd, gate, a, 1);
    CHECK(get(fd, gate, 0) == 5);
}

/* Tries the VM bind that only Intel's own builds of i915 have. */
static void vm_bind(void) {
    uint64_t bind[6] = {(uint64_t)create(fd, PAGE) << 32, 1 << 24, 0, PAGE};
    attempt(fd, DRM_IOWR(DRM_COMMAND_BASE + 0x5d, bind), bind);
}

/* One word of 8 MiB changes between submissions. */
static void large(void) {
    const size_t size = 8 << 20;
    uint32_t from = create(fd, size), to = create(fd, PAGE), *words = map(fd, from, size, I915_MMAP_OFFSET_WB);
    for (size_t i = 0; i < size / 4; i++) words[i] = random();
    for (uint32_t round = 0; round < 20; round++) {
        words[0] = round;
        copy_now(fd, to, from, 1);
        CHECK(get(fd, to, 0) == round);
    }
}

int main(int count, char **names) {
#define CASE(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        CASE(softpin), CASE(batch_first), CASE(relocations), CASE(presumed), CASE(maps),
        CASE(legacy_map), CASE(userptr), CASE(properties), CASE(chained), CASE(fences),
        CASE(syncobjs), CASE(timelines), CASE(contexts), CASE(prime), CASE(flink),
        CASE(framebuffer), CASE(reused_handle), CASE(duplicates), CASE(forks), CASE(threads),
        CASE(errors), CASE(semaphore), CASE(large), CASE(vm_bind),
    };
    fd = open_device();
    for (int i = 1; i < count; i++) {
        size_t found = 0;
        while (strcmp(cases[found].name, names[i])) CHECK(++found < sizeof cases / sizeof *cases);
        cases[found].run();
        printf("%s: right\n", names[i]);
    }
}
