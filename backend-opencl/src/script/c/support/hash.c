/* XXH3-128 with no seed, by which a tape names a result whose bytes it does not keep. */
#include "support.h"

#define PRIME32_1 0x9e3779b1u
#define PRIME32_2 0x85ebca77u
#define PRIME32_3 0xc2b2ae3du
#define PRIME64_1 0x9e3779b185ebca87u
#define PRIME64_2 0xc2b2ae3d27d4eb4fu
#define PRIME64_3 0x165667b19e3779f9u
#define PRIME64_4 0x85ebca77c2b2ae63u
#define PRIME64_5 0x27d4eb2f165667c5u

typedef const unsigned char *bytes;

static const unsigned char secret[192] = {
    0xb8, 0xfe, 0x6c, 0x39, 0x23, 0xa4, 0x4b, 0xbe, 0x7c, 0x01, 0x81, 0x2c, 0xf7, 0x21, 0xad, 0x1c,
    0xde, 0xd4, 0x6d, 0xe9, 0x83, 0x90, 0x97, 0xdb, 0x72, 0x40, 0xa4, 0xa4, 0xb7, 0xb3, 0x67, 0x1f,
    0xcb, 0x79, 0xe6, 0x4e, 0xcc, 0xc0, 0xe5, 0x78, 0x82, 0x5a, 0xd0, 0x7d, 0xcc, 0xff, 0x72, 0x21,
    0xb8, 0x08, 0x46, 0x74, 0xf7, 0x43, 0x24, 0x8e, 0xe0, 0x35, 0x90, 0xe6, 0x81, 0x3a, 0x26, 0x4c,
    0x3c, 0x28, 0x52, 0xbb, 0x91, 0xc3, 0x00, 0xcb, 0x88, 0xd0, 0x65, 0x8b, 0x1b, 0x53, 0x2e, 0xa3,
    0x71, 0x64, 0x48, 0x97, 0xa2, 0x0d, 0xf9, 0x4e, 0x38, 0x19, 0xef, 0x46, 0xa9, 0xde, 0xac, 0xd8,
    0xa8, 0xfa, 0x76, 0x3f, 0xe3, 0x9c, 0x34, 0x3f, 0xf9, 0xdc, 0xbb, 0xc7, 0xc7, 0x0b, 0x4f, 0x1d,
    0x8a, 0x51, 0xe0, 0x4b, 0xcd, 0xb4, 0x59, 0x31, 0xc8, 0x9f, 0x7e, 0xc9, 0xd9, 0x78, 0x73, 0x64,
    0xea, 0xc5, 0xac, 0x83, 0x34, 0xd3, 0xeb, 0xc3, 0xc5, 0x81, 0xa0, 0xff, 0xfa, 0x13, 0x63, 0xeb,
    0x17, 0x0d, 0xdd, 0x51, 0xb7, 0xf0, 0xda, 0x49, 0xd3, 0x16, 0x55, 0x26, 0x29, 0xd4, 0x68, 0x9e,
    0x2b, 0x16, 0xbe, 0x58, 0x7d, 0x47, 0xa1, 0xfc, 0x8f, 0xf8, 0xb8, 0xd1, 0x7a, 0xd0, 0x31, 0xce,
    0x45, 0xcb, 0x3a, 0x8f, 0x95, 0x16, 0x04, 0x28, 0xaf, 0xd7, 0xfb, 0xca, 0xbb, 0x4b, 0x40, 0x7e,
};

static uint64_t read32(bytes at) {
    return at[0] | at[1] << 8 | at[2] << 16 | (uint64_t)at[3] << 24;
}

static uint64_t read64(bytes at) {
    return read32(at) | read32(at + 4) << 32;
}

static uint64_t reversed(uint64_t word, int size) {
    uint64_t result = 0;
    for (; size > 0; size--, word >>= 8)
        result = result << 8 | (word & 255);
    return result;
}

static hash128 multiply(uint64_t a, uint64_t b) {
    uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
    uint64_t middle = (a0 * b0 >> 32) + (uint32_t)(a1 * b0) + a0 * b1;
    return (hash128){a * b, a1 * b1 + (a1 * b0 >> 32) + (middle >> 32)};
}

static uint64_t fold(uint64_t a, uint64_t b) {
    hash128 product = multiply(a, b);
    return product.low ^ product.high;
}

static uint64_t avalanche(uint64_t h) {
    h = (h ^ h >> 37) * 0x165667919e3779f9u;
    return h ^ h >> 32;
}

static uint64_t old_avalanche(uint64_t h) {
    h = (h ^ h >> 33) * PRIME64_2;
    h = (h ^ h >> 29) * PRIME64_3;
    return h ^ h >> 32;
}

static hash128 up_to_3(bytes in, size_t size) {
    uint64_t low = in[size - 1] | size << 8 | in[0] << 16 | (uint64_t)in[size / 2] << 24;
    uint64_t turned = reversed(low, 4), high = (uint32_t)(turned << 13 | turned >> 19);
    return (hash128){old_avalanche(low ^ read32(secret) ^ read32(secret + 4)),
                     old_avalanche(high ^ read32(secret + 8) ^ read32(secret + 12))};
}

static hash128 up_to_8(bytes in, size_t size) {
    uint64_t word = read32(in) | read32(in + size - 4) << 32;
    hash128 h = multiply(word ^ read64(secret + 16) ^ read64(secret + 24), PRIME64_1 + 4 * size);
    h.high += h.low << 1;
    h.low ^= h.high >> 3;
    h.low = (h.low ^ h.low >> 35) * 0x9fb21c651e98df25u;
    return (hash128){h.low ^ h.low >> 28, avalanche(h.high)};
}

static hash128 up_to_16(bytes in, size_t size) {
    uint64_t last = read64(in + size - 8), keyed = last ^ read64(secret + 48) ^ read64(secret + 56);
    hash128 m = multiply(read64(in) ^ last ^ read64(secret + 32) ^ read64(secret + 40), PRIME64_1);
    m.low += (uint64_t)(size - 1) << 54;
    m.high += keyed + (keyed & 0xffffffffu) * (PRIME32_2 - 1);
    hash128 h = multiply(m.low ^ reversed(m.high, 8), PRIME64_2);
    return (hash128){avalanche(h.low), avalanche(h.high + m.high * PRIME64_2)};
}

static uint64_t mix_half(uint64_t sum, bytes own, bytes other, bytes key) {
    sum += fold(read64(own) ^ read64(key), read64(own + 8) ^ read64(key + 8));
    return sum ^ (read64(other) + read64(other + 8));
}

static hash128 mix(hash128 h, bytes one, bytes other, bytes key) {
    return (hash128){mix_half(h.low, one, other, key), mix_half(h.high, other, one, key + 16)};
}

static hash128 up_to_240(bytes in, size_t size) {
    hash128 h = {size * PRIME64_1, 0};
    if (size <= 128) {
        for (size_t i = (size + 31) / 32; i-- > 0;)
            h = mix(h, in + 16 * i, in + size - 16 * (i + 1), secret + 32 * i);
    } else {
        for (size_t i = 0; i < size / 32; i++) {
            h = mix(h, in + 32 * i, in + 32 * i + 16, i < 4 ? secret + 32 * i : secret + 3 + 32 * (i - 4));
            if (i == 3)
                h = (hash128){avalanche(h.low), avalanche(h.high)};
        }
        h = mix(h, in + size - 16, in + size - 32, secret + 103);
    }
    return (hash128){avalanche(h.low + h.high),
                     0 - avalanche(h.low * PRIME64_1 + h.high * PRIME64_4 + size * PRIME64_2)};
}

static void add_stripe(uint64_t *sums, bytes in, bytes key) {
    for (int i = 0; i < 8; i++) {
        uint64_t word = read64(in + 8 * i), keyed = word ^ read64(key + 8 * i);
        sums[i ^ 1] += word;
        sums[i] += (keyed & 0xffffffffu) * (keyed >> 32);
    }
}

static uint64_t merge(const uint64_t *sums, bytes key, uint64_t result) {
    for (int i = 0; i < 8; i += 2)
        result += fold(sums[i] ^ read64(key + 8 * i), sums[i + 1] ^ read64(key + 8 * i + 8));
    return avalanche(result);
}

static hash128 longer(bytes in, size_t size) {
    uint64_t sums[8] = {PRIME32_3, PRIME64_1, PRIME64_2, PRIME64_3, PRIME64_4, PRIME32_2, PRIME64_5, PRIME32_1};
    for (size_t stripe = 0; stripe < (size - 1) / 64; stripe++) {
        add_stripe(sums, in + 64 * stripe, secret + 8 * (stripe % 16));
        for (int i = 0; i < 8 && stripe % 16 == 15; i++)
            sums[i] = (sums[i] ^ sums[i] >> 47 ^ read64(secret + 128 + 8 * i)) * PRIME32_1;
    }
    add_stripe(sums, in + size - 64, secret + 121);
    return (hash128){merge(sums, secret + 11, size * PRIME64_1), merge(sums, secret + 117, ~(size * PRIME64_2))};
}

/* There is at least one byte. */
hash128 hash(const unsigned char *in, size_t size) {
    return (size <= 3 ? up_to_3 : size <= 8 ? up_to_8 : size <= 16 ? up_to_16 : size <= 240 ? up_to_240 : longer)(in, size);
}
