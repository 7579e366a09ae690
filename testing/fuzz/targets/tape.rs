#![no_main]

use fastrand::Rng;
use gputape_fuzz::{checks, mutate, run};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    checks::tape(bytes, &run);
});

// It works within chunks and seals them again, so each input is a tape that any command can be given.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let tape = mutate::tape(&mut Rng::with_seed(seed.into()), &data[..size], &mut |_, bytes| {
        let len = bytes.len();
        bytes.resize(len + 64, 0);
        let len = libfuzzer_sys::fuzzer_mutate(bytes, len, len + 64);
        bytes.truncate(len);
    });
    let len = tape.len().min(max_size);
    data[..len].copy_from_slice(&tape[..len]);
    len
});
