/* For `record --last`: `flight STEPS`. Each step takes at least 2 ms, and has objects of its own. */
#include "device.h"

int main(int count, char **arguments) {
    CHECK(count == 2);
    int fd = open_device();
    uint32_t history = create(fd, PAGE), weights = create(fd, PAGE);
    for (uint32_t i = 0; i < 8; i++)
        put(fd, weights, 4 * i, &(uint32_t){100 + i}, 4);
    for (uint32_t step = 0; step < (uint32_t)atoi(arguments[1]); step++) {
        uint32_t frame = create(fd, PAGE);
        copy_now(fd, frame, weights, 1);
        CHECK(get(fd, frame, step % 8 * 4) == 100 + step % 8);
        Batch b = {fd};
        store(&b, history, step % 1024 * 4, step + 1);
        copy(&b, frame, history, 1);
        submit(&b);
        CHECK(get(fd, frame, step % 1024 * 4) == step + 1);
        destroy(fd, frame);
        usleep(2000);
    }
}
