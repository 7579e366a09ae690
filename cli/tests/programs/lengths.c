/* Reads back every length up to 1,300 bytes, and some around the size of a block. */
#include "common.h"

int main(void) {
    static unsigned char bytes[140000], got[sizeof bytes];
    start();
    noise(bytes, sizeof bytes, 3);
    cl_mem data = buffer_of(bytes, sizeof bytes);
    run(carry, data, 1, (cl_uint *)bytes);
    const size_t large[] = {65535, 65536, 65537, sizeof bytes};
    for (size_t i = 0; i < 1300 + COUNT(large); i++)
        OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, i < 1300 ? i + 1 : large[i - 1300], got, 0, NULL, NULL));
    verify("all", got, bytes, sizeof bytes);
}
