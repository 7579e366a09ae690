/* Reaches large objects through a mapping, through PWRITE and PREAD, and not at all. */
#include "device.h"

enum { SIZE = 2 << 20, FAR = 1 << 20 };

int main(void) {
    int fd = open_device();
    uint32_t mapped = create(fd, SIZE), hidden = create(fd, SIZE), copied = create(fd, SIZE);
    uint32_t *words = map(fd, mapped, SIZE, I915_MMAP_OFFSET_WB);
    for (uint32_t turn = 1; turn <= 3; turn++) {
        words[0] = turn;
        copy_now(fd, hidden, mapped, 1);
        copy_now(fd, copied, hidden, 1);
        CHECK(get(fd, copied, 0) == turn);
        put(fd, copied, 4, &turn, 4);
        copy_now(fd, mapped, copied, 1);
        store_now(fd, mapped, FAR, 7 * turn);
        wait_for(fd, mapped);
        CHECK(words[1] == turn && words[FAR / 4] == 7 * turn);
    }
}
