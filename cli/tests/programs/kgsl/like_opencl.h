/* Submits as Qualcomm's OpenCL driver does: a preamble and the work, a profiling object, flags
 * 0x11, timestamps of its own, and commands in a ring that it soon overwrites. */
#pragma once
#include "client.h"

static struct {
    u32 context, timestamp;
    struct memory profile, data, state;
    struct stream ring, preamble;
    struct entry buffers[2];
} driver;

/* Where the input, the running total and the outputs are in `driver.data`, in words. */
enum { INPUT, TOTAL = 1024, OUTPUTS = 2048 };

static inline void start_driver(void) {
    open_device();
    driver.context = new_context(USER_TIMESTAMPS | 2 << 20);
    driver.profile = allocate(4096, 0);
    driver.data = allocate(16384, USE_CPU_MAP | WRITE_BACK | 10 << 8);
    driver.state = allocate(4096, GPU_READ_ONLY);
    driver.ring.memory = allocate(4096, GPU_READ_ONLY | 16 << 8);
    driver.preamble.memory = allocate(4096, GPU_READ_ONLY | 16 << 8);
    REGISTERS(&driver.preamble, 0xbb08, 0xfffff);
    driver.buffers[0] = cut(&driver.preamble);
    driver.buffers[0].flags = 2;
}

static inline void flush_data(void) {
    u64 entry[3] = {0, 0, driver.data.id | 3ull << 32};
    REQUIRE(!TO(0x49, &((u64[2]){POINTER(entry), sizeof entry | 1ull << 32})));
}

/* Adds the input to the total, and copies that to output `index`. Five launches wrap the timestamp. */
static inline void launch(u32 index) {
    struct stream *ring = &driver.ring;
    if (ring->end > 80)
        ring->start = ring->end = 0;
    u64 data = driver.data.gpu, total = data + TOTAL * 4;
    driver.state.cpu[0] = 0x3f800000 + index;
    PACKET(ring, 0x34, 1 << 22 | 13 << 18 | 2 << 16 | 1 << 14, SPLIT(driver.state.gpu));
    REGISTERS(ring, 0xb990, 3 | 63 << 2, 64 * (index + 1), 0, 1, 0, 1, 0);
    PACKET(ring, 0x33, 0, index + 1, 1, 1);
    ADD(ring, total, total, data + INPUT * 4);
    PACKET(ring, 0x73, AFTER_WRITES, SPLIT(data + (OUTPUTS + index) * 4), SPLIT(total));
    STORE(ring, driver.profile.gpu + 64, index + 1);
    driver.buffers[1] = cut(ring);

    memset(driver.profile.cpu, 0, 40);
    struct entry profile = {0, driver.profile.gpu, 40, 0x18, driver.profile.id};
    struct command command = command_for(driver.context, driver.buffers, 2);
    command.flags = 0x11, command.timestamp = driver.timestamp += 0x3c000000;
    command.objects = POINTER(&profile), command.object_size = sizeof profile, command.object_count = 1;
    flush_data();
    REQUIRE(!ASK(0x4a, &command) && !wait_for(driver.context, command.timestamp, -1));
    flush_data();
    u64 *times = (u64 *)driver.profile.cpu;
    REQUIRE(times[0] && times[2] <= times[3] && times[3] < times[4]);
}
