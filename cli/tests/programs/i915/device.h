/* Raw i915 ioctls, and batches for the copy engine of any GPU from generation 7 to 12. */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <libdrm/i915_drm.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define POINTER(p) ((uint64_t)(uintptr_t)(p))
#define CHECK(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno), \
                    exit(1)))
/* Makes an ioctl that must succeed, and gives its argument as it is afterwards. */
#define CALL(fd, request, type, ...) \
    ({ \
        struct type args_ = {__VA_ARGS__}; \
        CHECK(attempt(fd, DRM_IOCTL_##request, &args_) == 0); \
        args_; \
    })

/* Whether addresses take two dwords, as from generation 8 on. */
static int wide;

/* Returns errno. It retries as Mesa does. */
static inline int attempt(int fd, unsigned long request, void *args) {
    while (ioctl(fd, request, args))
        if (errno != EINTR && errno != EAGAIN) return errno;
    return 0;
}

static inline int open_node(const char *prefix, int first) {
    for (int minor = first; minor < first + 8; minor++) {
        char path[32], name[8] = "";
        snprintf(path, sizeof path, "/dev/dri/%s%d", prefix, minor);
        int fd = open(path, O_RDWR);
        if (fd < 0) continue;
        CALL(fd, VERSION, drm_version, .name = name, .name_len = sizeof name - 1);
        if (!strcmp(name, "i915")) {
            wide = CALL(fd, I915_GEM_CONTEXT_GETPARAM, drm_i915_gem_context_param,
                        .param = I915_CONTEXT_PARAM_GTT_SIZE).value >= 1ull << 32;
            return fd;
        }
        close(fd);
    }
    puts("no i915 device");
    exit(3);
}

static inline int open_device(void) { return open_node("renderD", 128); }

static inline uint32_t create(int fd, uint64_t size) {
    return CALL(fd, I915_GEM_CREATE, drm_i915_gem_create, .size = size).handle;
}

static inline void destroy(int fd, uint32_t handle) {
    CALL(fd, GEM_CLOSE, drm_gem_close, .handle = handle);
}

static inline uint32_t *map(int fd, uint32_t handle, size_t size, int kind) {
    uint64_t offset = CALL(fd, I915_GEM_MMAP_OFFSET, drm_i915_gem_mmap_offset, .handle = handle,
                           .flags = kind).offset;
    void *words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
    CHECK(words != MAP_FAILED);
    return words;
}

static inline void put(int fd, uint32_t handle, uint64_t offset, const void *data, size_t size) {
    CALL(fd, I915_GEM_PWRITE, drm_i915_gem_pwrite, .handle = handle, .offset = offset, .size = size,
         .data_ptr = POINTER(data));
}

static inline uint32_t get(int fd, uint32_t handle, uint64_t offset) {
    uint32_t word;
    CALL(fd, I915_GEM_PREAD, drm_i915_gem_pread, .handle = handle, .offset = offset, .size = 4,
         .data_ptr = POINTER(&word));
    return word;
}

static inline void wait_for(int fd, uint32_t handle) {
    CALL(fd, I915_GEM_WAIT, drm_i915_gem_wait, .bo_handle = handle, .timeout_ns = -1);
}

/* A submission in the making. Objects are softpinned, unless `relocate` is set. */
typedef struct {
    int fd, relocate;
    uint32_t words[256], len, relocation_count;
    struct drm_i915_gem_exec_object2 objects[8];
    struct drm_i915_gem_relocation_entry relocations[16];
    struct drm_i915_gem_execbuffer2 exec;
} Batch;

static inline void emit(Batch *b, uint32_t word) { b->words[b->len++] = word; }

static inline struct drm_i915_gem_exec_object2 *list(Batch *b, uint32_t handle) {
    for (uint32_t i = 0; i < b->exec.buffer_count; i++)
        if (b->objects[i].handle == handle) return &b->objects[i];
    struct drm_i915_gem_exec_object2 object = {.handle = handle};
    if (!b->relocate) object.flags = EXEC_OBJECT_PINNED, object.offset = (8ull + handle) << 24;
    b->objects[b->exec.buffer_count] = object;
    return &b->objects[b->exec.buffer_count++];
}

static inline void emit_address(Batch *b, uint32_t handle, uint32_t offset, int write) {
    struct drm_i915_gem_exec_object2 *object = list(b, handle);
    if (write) object->flags |= EXEC_OBJECT_WRITE;
    if (b->relocate)
        b->relocations[b->relocation_count++] = (struct drm_i915_gem_relocation_entry){
            handle, offset, 4 * b->len, -1, I915_GEM_DOMAIN_RENDER, write ? I915_GEM_DOMAIN_RENDER : 0};
    emit(b, object->offset + offset);
    if (wide) emit(b, 0);
}

/* MI_STORE_DATA_IMM */
static inline void store(Batch *b, uint32_t handle, uint32_t offset, uint32_t value) {
    emit(b, 0x20 << 23 | 2);
    if (!wide) emit(b, 0);
    emit_address(b, handle, offset, 1);
    emit(b, value);
}

/* XY_COLOR_BLT, with a page for each row */
static inline void fill(Batch *b, uint32_t handle, uint32_t pages, uint32_t value) {
    emit(b, 2 << 29 | 0x50 << 22 | 3 << 20 | (4 + wide));
    emit(b, 3 << 24 | 0xf0 << 16 | PAGE);
    emit(b, 0);
    emit(b, pages << 16 | PAGE / 4);
    emit_address(b, handle, 0, 1);
    emit(b, value);
}

/* XY_SRC_COPY_BLT, with a page for each row */
static inline void copy(Batch *b, uint32_t to, uint32_t from, uint32_t pages) {
    emit(b, 2 << 29 | 0x53 << 22 | 3 << 20 | (6 + 2 * wide));
    emit(b, 3 << 24 | 0xcc << 16 | PAGE);
    emit(b, 0);
    emit(b, pages << 16 | PAGE / 4);
    emit_address(b, to, 0, 1);
    emit(b, 0);
    emit(b, PAGE);
    emit_address(b, from, 0, 0);
}

/* Ends the batch and puts it in a new object, whose handle it returns. */
static inline uint32_t finish(Batch *b) {
    emit(b, 0x0a << 23);
    if (b->len % 2) emit(b, 0);
    uint32_t handle = create(b->fd, PAGE);
    put(b->fd, handle, 0, b->words, 4 * b->len);
    struct drm_i915_gem_exec_object2 *last = list(b, handle), batch = *last;
    batch.relocation_count = b->relocation_count;
    batch.relocs_ptr = POINTER(b->relocations);
    *last = batch;
    if (b->exec.flags & I915_EXEC_BATCH_FIRST) *last = b->objects[0], b->objects[0] = batch;
    if (!b->exec.rsvd1) b->exec.flags |= I915_EXEC_BLT;
    b->exec.buffers_ptr = POINTER(b->objects);
    b->exec.batch_len = 4 * b->len;
    return handle;
}

/* Returns the out fence, if the flags ask for one. */
static inline int submit(Batch *b) {
    uint32_t handle = finish(b);
    CHECK(attempt(b->fd, DRM_IOCTL_I915_GEM_EXECBUFFER2_WR, &b->exec) == 0);
    destroy(b->fd, handle);
    return b->exec.rsvd2 >> 32;
}

static inline void store_now(int fd, uint32_t handle, uint32_t offset, uint32_t value) {
    Batch b = {fd};
    store(&b, handle, offset, value);
    submit(&b);
}

static inline void copy_now(int fd, uint32_t to, uint32_t from, uint32_t pages) {
    Batch b = {fd};
    copy(&b, to, from, pages);
    submit(&b);
}
