/* Uses i915 directly: it has the copy engine fill one buffer and copy it to another. */
#include "../../cli/tests/programs/i915/device.h"

int main(void) {
    int fd = open_device();
    uint32_t picture = create(fd, 4 * PAGE), duplicate = create(fd, 4 * PAGE);
    Batch batch = {.fd = fd};
    fill(&batch, picture, 4, 0xff336699);
    store(&batch, picture, 0, 42);
    submit(&batch);
    copy_now(fd, duplicate, picture, 4);
    printf("The copy starts with %u, %#x\n", get(fd, duplicate, 0), get(fd, duplicate, 4));
}
