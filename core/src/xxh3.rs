//! XXH3, with AVX2 where the processor turns out to have it.
//!
//! `xxhash-rust` picks its vector instructions when it is compiled: NEON on aarch64, which always has
//! it, and SSE2 on x86-64. Long inputs here get the same hash from AVX2, and are fetched ahead.

/// The XXH3-128 of `bytes`: low word, then high word.
pub fn hash_128(bytes: &[u8]) -> [u64; 2] {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    if avx2::suits(bytes.len()) {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::hash(bytes) };
    }
    let hash = xxhash_rust::xxh3::xxh3_128(bytes);
    [hash as u64, (hash >> 64) as u64]
}

/// The XXH3-64 of `bytes`.
pub fn hash_64(bytes: &[u8]) -> u64 {
    // For long inputs the two hashes share their low word.
    if bytes.len() >= LONG { hash_128(bytes)[0] } else { xxhash_rust::xxh3::xxh3_64(bytes) }
}

/// Fills `copy` from `source`, which it reads once, and returns the XXH3-128 of the copy.
///
/// # Safety
/// `source` is readable for the length of `copy`, and does not overlap it.
pub unsafe fn copy_and_hash(source: *const u8, copy: &mut [u8]) -> [u64; 2] {
    // SAFETY: the caller's promise, and for the first call, the two checks.
    unsafe {
        #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
        if avx2::suits(copy.len()) && source.addr().is_multiple_of(32) {
            return avx2::copy_and_hash(source, copy);
        }
        source.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len());
    }
    hash_128(copy)
}

/// XXH3 has other formulas for shorter inputs.
pub const LONG: usize = 241;

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx2 {
    use core::arch::x86_64::*;

    use zerocopy::transmute;

    const STRIPE: usize = 64;
    /// The sums are stirred after this many stripes.
    const ROUND: usize = 16;
    /// While one span of memory is hashed, the next is fetched as several streams. One core draws
    /// about a third more from memory that way than as one stream.
    const SPAN: usize = 64 << 10;
    const STREAMS: usize = 4;

    const SECRET: [u8; 192] = xxhash_rust::const_xxh3::const_custom_default_secret(0);
    const PRIMES_32: [u64; 3] = [0x9e37_79b1, 0x85eb_ca77, 0xc2b2_ae3d];
    const PRIMES_64: [u64; 5] = [
        0x9e37_79b1_85eb_ca87,
        0xc2b2_ae3d_27d4_eb4f,
        0x1656_67b1_9e37_79f9,
        0x85eb_ca77_c2b2_ae63,
        0x27d4_eb2f_1656_67c5,
    ];

    type Stripe = [__m256i; 2];

    cpufeatures::new!(feature, "avx2");

    pub fn suits(len: usize) -> bool {
        len >= super::LONG && feature::get()
    }

    #[target_feature(enable = "avx2")]
    pub fn hash(bytes: &[u8]) -> [u64; 2] {
        let stripes = bytes.as_chunks::<STRIPE>().0;
        let walked = (bytes.len() >= SPAN / 2).then_some(bytes.as_ptr());
        let sums = sum(bytes.len(), walked, |index| transmute!(stripes[index]));
        finish(sums, bytes)
    }

    /// Streaming loads are the only fast way to read write-combined memory.
    ///
    /// # Safety
    /// As for [`super::copy_and_hash`], and `source` is aligned to 32.
    #[target_feature(enable = "avx2")]
    pub unsafe fn copy_and_hash(source: *const u8, copy: &mut [u8]) -> [u64; 2] {
        let (stripes, last) = copy.split_at_mut((copy.len() - 1) / STRIPE * STRIPE);
        // SAFETY: the caller's promise.
        unsafe { source.add(stripes.len()).copy_to_nonoverlapping(last.as_mut_ptr(), last.len()) };
        let (len, stripes) = (stripes.len() + last.len(), stripes.as_chunks_mut::<STRIPE>().0);
        let sums = sum(len, Some(source), |index| {
            let from = source.wrapping_add(index * STRIPE);
            // SAFETY: the caller's promise. `sum` asks only for stripes within the length.
            let stripe = unsafe {
                [
                    _mm256_stream_load_si256(from.cast()),
                    _mm256_stream_load_si256(from.add(32).cast()),
                ]
            };
            stripes[index] = transmute!(stripe);
            stripe
        });
        finish(sums, copy)
    }

    /// Sums every stripe that does not hold the last byte. `walked` is their address, if what follows
    /// them is likely to be hashed next.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn sum(
        len: usize,
        walked: Option<*const u8>,
        mut stripe: impl FnMut(usize) -> Stripe,
    ) -> Stripe {
        let ([p1, p2, p3], [q1, q2, q3, q4, q5]) = (PRIMES_32, PRIMES_64);
        let mut sums: Stripe = transmute!([p3, q1, q2, q3, q4, p2, q5, p1]);
        let count = (len - 1) / STRIPE;
        for round in 0..count / ROUND {
            let ahead = walked.map(|start| {
                let at = start.wrapping_add(round * ROUND * STRIPE);
                at.map_addr(|at| (at - at % SPAN).wrapping_add(SPAN + at % SPAN / STREAMS))
            });
            for index in 0..ROUND {
                if let Some(ahead) = ahead {
                    let offset = index % STREAMS * (SPAN / STREAMS) + index / STREAMS * STRIPE;
                    _mm_prefetch::<_MM_HINT_T1>(ahead.wrapping_add(offset).cast());
                }
                sums = add(sums, stripe(round * ROUND + index), 8 * index);
            }
            let keys = key(SECRET.len() - STRIPE);
            sums = [stir(sums[0], keys[0]), stir(sums[1], keys[1])];
        }
        for index in 0..count % ROUND {
            sums = add(sums, stripe(count / ROUND * ROUND + index), 8 * index);
        }
        sums
    }

    #[inline]
    fn stripe_at(bytes: &[u8], at: usize) -> [u8; STRIPE] {
        bytes[at..].first_chunk().copied().unwrap_or([0; STRIPE])
    }

    #[inline]
    fn key(at: usize) -> Stripe {
        transmute!(stripe_at(&SECRET, at))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn add(sums: Stripe, data: Stripe, key_at: usize) -> Stripe {
        let keys = key(key_at);
        let half = |sum, data, key| {
            let keyed = _mm256_xor_si256(data, key);
            let product = _mm256_mul_epu32(keyed, _mm256_srli_epi64::<32>(keyed));
            let neighbour = _mm256_shuffle_epi32::<0b0100_1110>(data);
            _mm256_add_epi64(sum, _mm256_add_epi64(product, neighbour))
        };
        [half(sums[0], data[0], keys[0]), half(sums[1], data[1], keys[1])]
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn stir(sum: __m256i, key: __m256i) -> __m256i {
        let keyed = _mm256_xor_si256(_mm256_xor_si256(sum, _mm256_srli_epi64::<47>(sum)), key);
        let prime = _mm256_set1_epi64x(PRIMES_32[0] as i64);
        let high = _mm256_mul_epu32(_mm256_srli_epi64::<32>(keyed), prime);
        _mm256_add_epi64(_mm256_mul_epu32(keyed, prime), _mm256_slli_epi64::<32>(high))
    }

    /// Adds the last 64 bytes, and folds the sums into the two words.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn finish(sums: Stripe, bytes: &[u8]) -> [u64; 2] {
        let last = transmute!(stripe_at(bytes, bytes.len() - STRIPE));
        let sums: [[u64; 2]; 4] = transmute!(add(sums, last, SECRET.len() - STRIPE - 7));
        let fold = |start: u64, key_at| {
            let keys: [[u64; 2]; 4] = transmute!(key(key_at));
            let mut word = sums.iter().zip(keys).fold(start, |word, (sum, key)| {
                let product = u128::from(sum[0] ^ key[0]) * u128::from(sum[1] ^ key[1]);
                word.wrapping_add(product as u64 ^ (product >> 64) as u64)
            });
            word = (word ^ (word >> 37)).wrapping_mul(0x1656_6791_9e37_79f9);
            word ^ (word >> 32)
        };
        let [low, high] = [0, 1].map(|index| (bytes.len() as u64).wrapping_mul(PRIMES_64[index]));
        [fold(low, 11), fold(!high, SECRET.len() - STRIPE - 11)]
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

    #[test]
    fn every_length_and_alignment_gets_the_standard_hash() {
        #[repr(align(64))]
        struct Aligned([u8; 66_000]);
        let bytes = Aligned(core::array::from_fn(|at| xxh3_64(&at.to_le_bytes()) as u8));
        let mut copy = [0; 66_000];
        for len in (0..2200).chain([4096, 65_535, 65_536]) {
            for part in [&bytes.0[..len], &bytes.0[3..][..len]] {
                let wanted = [xxh3_128(part) as u64, (xxh3_128(part) >> 64) as u64];
                assert_eq!((super::hash_128(part), super::hash_64(part)), (wanted, xxh3_64(part)));
                // SAFETY: both have that length.
                let hash = unsafe { super::copy_and_hash(part.as_ptr(), &mut copy[..len]) };
                assert_eq!((hash, &copy[..len]), (wanted, part));
            }
        }
    }
}
