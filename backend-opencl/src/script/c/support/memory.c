/* Memory objects, and the bytes that go to and from them. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

unsigned char fill;

place part(cl_mem buffer, size_t offset, size_t size) {
    return (place){.shape = LINEAR, .memory = buffer, .origin = {offset}, .size = size};
}

static place box(cl_mem memory, const size_t *origin, const size_t *region, size_t unit) {
    place where = {.memory = memory, .size = region[0] * region[1] * region[2] * unit};
    memcpy(where.origin, origin, sizeof where.origin);
    memcpy(where.region, region, sizeof where.region);
    return where;
}

place rect(cl_mem buffer, const size_t *origin, const size_t *region, size_t row_pitch,
           size_t slice_pitch) {
    place where = box(buffer, origin, region, 1);
    where.shape = RECT;
    where.row_pitch = row_pitch;
    where.slice_pitch = slice_pitch;
    return where;
}

place pixels(cl_mem image, const size_t *origin, const size_t *region, size_t pixel_size) {
    place where = box(image, origin, region, pixel_size);
    size_t size = 0;
    CHECK(clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL));
    if (size != pixel_size)
        give_up("an image's pixels have another size here than when they were recorded");
    where.shape = IMAGE;
    return where;
}

place svm_part(char *pointer, size_t size) {
    return (place){.shape = SVM, .pointer = pointer, .origin = {(uintptr_t)pointer}, .size = size};
}

/* Each piece starts with a pointer to the one before. */
static void **lent;

void *host_memory(size_t size, size_t misalignment) {
    void **piece = allocate(sizeof *piece + 128 + size);
    *piece = lent;
    lent = piece;
    return (char *)(piece + 1) + (misalignment - (uintptr_t)(piece + 1)) % 128;
}

cl_mem create_buffer(cl_mem_flags flags, size_t size, void *host) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, flags, size, host, &status);
    require(status, "clCreateBuffer");
    return buffer;
}

cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, size_t origin, size_t size) {
    cl_int status;
    cl_buffer_region region = {origin, size};
    cl_mem buffer = clCreateSubBuffer(parent, flags, CL_BUFFER_CREATE_TYPE_REGION, &region, &status);
    require(status, "clCreateSubBuffer");
    return buffer;
}

cl_mem create_image(cl_mem_flags flags, cl_image_format format, cl_image_desc desc, cl_mem parent) {
    cl_int status;
    desc.buffer = parent;
    cl_mem image = clCreateImage(context, flags, &format, &desc, NULL, &status);
    require(status, "clCreateImage");
    return image;
}

/* The recorded and the real address of each allocation, newest last. */
static struct allocation {
    uint64_t start[2], size;
    int is_live;
} *allocations;
static size_t allocation_count;

#if NEEDS_SVM
char *create_svm(uint64_t recorded, size_t size, cl_uint alignment) {
    char *pointer = clSVMAlloc(context, CL_MEM_READ_WRITE, size, alignment);
    allocations = realloc(allocations, ++allocation_count * sizeof *allocations);
    if (!pointer || !allocations)
        give_up("clSVMAlloc failed: the tape needs shared virtual memory");
    allocations[allocation_count - 1] = (struct allocation){{recorded, (uintptr_t)pointer}, size, 1};
    return pointer;
}

void free_svm(char *pointer) {
    finish();
    clSVMFree(context, pointer);
    for (size_t i = 0; i < allocation_count; i++)
        allocations[i].is_live &= allocations[i].start[1] != (uintptr_t)pointer;
}
#endif

/* The objects that the tape is done with, oldest first. */
static struct held {
    cl_mem memory;
    size_t size;
    struct held *next;
} *oldest, **newest = &oldest;
static uint64_t held_size;

static void release_down_to(uint64_t limit) {
    while (held_size > limit) {
        struct held *one = oldest;
        CHECK(clReleaseMemObject(one->memory));
        held_size -= one->size;
        newest = (oldest = one->next) ? newest : &oldest;
        free(one);
    }
}

void release(cl_mem memory, size_t size) {
    cl_ulong all = 0;
    clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof all, &all, NULL);
    struct held *one = *newest = allocate(sizeof *one);
    /* A driver needs room of its own for each. */
    *one = (struct held){memory, size + 4096, NULL};
    newest = &one->next;
    held_size += one->size;
    release_down_to(all / 8 < 1 << 30 ? all / 8 : 1 << 30);
}

void free_the_rest(void) {
    release_down_to(0);
    while (lent) {
        void **before = *lent;
        free(lent);
        lent = before;
    }
#if NEEDS_SVM
    for (size_t i = 0; i < allocation_count; i++)
        if (allocations[i].is_live)
            free_svm((char *)(uintptr_t)allocations[i].start[1]);
#endif
    allocation_count = 0;
}

void move_pointers(void *bytes, size_t size, size_t misalignment, int to_device) {
    for (size_t at = (8 - misalignment % 8) % 8; allocation_count && at + 8 <= size; at += 8) {
        uint64_t word;
        memcpy(&word, (char *)bytes + at, 8);
        for (size_t i = allocation_count; i-- > 0;) {
            const struct allocation *into = &allocations[i];
            /* Memory may still hold pointers to what has been freed. */
            if ((into->is_live || !to_device) && word - into->start[!to_device] <= into->size) {
                word += into->start[to_device] - into->start[!to_device];
                memcpy((char *)bytes + at, &word, 8);
                break;
            }
        }
    }
}

const void *pattern(const unsigned char *bytes, size_t size) {
    static uint64_t aligned[16];
    move_pointers(memcpy(aligned, bytes, size), size, 0, 1);
    return aligned;
}

static void write_place(place to, void *bytes) {
    const size_t *origin = to.origin, *region = to.region;
    move_pointers(bytes, to.size, to.shape == LINEAR || to.shape == SVM ? origin[0] : 0, 1);
    note_progress();
    if (to.size == 0)
        return;
    if (to.shape == LINEAR)
        CHECK(clEnqueueWriteBuffer(queue, to.memory, CL_TRUE, origin[0], to.size, bytes, 0, NULL, NULL));
    if (to.shape == RECT)
        CHECK(clEnqueueWriteBufferRect(queue, to.memory, CL_TRUE, origin, SIZES(0, 0, 0), region,
                                       to.row_pitch, to.slice_pitch, 0, 0, bytes, 0, NULL, NULL));
    if (to.shape == IMAGE)
        CHECK(clEnqueueWriteImage(queue, to.memory, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL));
#if NEEDS_SVM
    if (to.shape == SVM)
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, to.pointer, bytes, to.size, 0, NULL, NULL));
#endif
}

void *read_back(place from) {
    const size_t *origin = from.origin, *region = from.region;
    void *bytes = allocate(from.size);
    if (from.size == 0)
        return bytes;
    if (from.shape == LINEAR)
        CHECK(clEnqueueReadBuffer(queue, from.memory, CL_TRUE, origin[0], from.size, bytes, 0, NULL, NULL));
    if (from.shape == RECT)
        CHECK(clEnqueueReadBufferRect(queue, from.memory, CL_TRUE, origin, SIZES(0, 0, 0), region,
                                      from.row_pitch, from.slice_pitch, 0, 0, bytes, 0, NULL, NULL));
    if (from.shape == IMAGE)
        CHECK(clEnqueueReadImage(queue, from.memory, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL));
#if NEEDS_SVM
    if (from.shape == SVM)
        CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, bytes, from.pointer, from.size, 0, NULL, NULL));
#endif
    note_progress();
    move_pointers(bytes, from.size, from.shape == LINEAR || from.shape == SVM ? origin[0] : 0, 0);
    return bytes;
}

static void write_and_free(place to, void *bytes) {
    write_place(to, bytes);
    free(bytes);
}

void clear(place where) {
    write_and_free(where, memset(allocate(where.size), fill, where.size));
}

void write_zeros(place where) {
    write_and_free(where, allocate(where.size));
}

void *load(uint64_t offset, size_t size) {
    static FILE *data;
    void *bytes = allocate(size);
    if (!data)
        data = fopen("data.bin", "rb");
    if (!data || fseeko(data, (off_t)offset, SEEK_SET) || fread(bytes, 1, size, data) != size)
        give_up("data.bin is missing, or cut short");
    return bytes;
}

void upload(place where, uint64_t offset) {
    write_and_free(where, load(offset, where.size));
}

void patch(place where, uint64_t before, uint64_t after, int device_may_have_written) {
    char *now = read_back(where), *old = load(before, where.size), *fresh = load(after, where.size);
    for (size_t at = 0; at < where.size; at += 4) {
        size_t size = where.size - at < 4 ? where.size - at : 4;
        int is_left_alone = !device_may_have_written || !memcmp(now + at, old + at, size);
        if (is_left_alone && memcmp(old + at, fresh + at, size))
            memcpy(now + at, fresh + at, size);
    }
    write_and_free(where, now);
    free(old);
    free(fresh);
}

void forward(place where, const void *bytes, size_t offset) {
    write_and_free(where, memcpy(allocate(where.size), (const char *)bytes + offset, where.size));
}
