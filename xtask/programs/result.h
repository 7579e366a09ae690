/* What the benchmark's programs share: the clock, the floor of a scan, and the line that they print. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

/* The time in the operations, added up over the calling threads, and the calls made in that time.
 * Set-up and warm-up are in neither. */
struct result {
    int64_t nanoseconds, calls;
};

static inline int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int report(struct result result)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("result %lld %lld %lld\n", (long long)result.nanoseconds, (long long)result.calls,
           1024LL * usage.ru_maxrss);
    return 0;
}

/* Sums memory, with the widest vectors that the processor has up to AVX2. */
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
__attribute__((optimize("O3"))) static struct result plain_read(const void *memory, size_t size, int64_t times)
{
    int64_t start = now();
    for (int64_t i = 0; i < times; i++) {
        uint64_t sum = 0;
        for (size_t at = 0; at < size / 8; at++)
            sum += ((const uint64_t *)memory)[at];
        __asm__ volatile("" : : "r"(sum) : "memory");
    }
    return (struct result){now() - start, 0};
}
