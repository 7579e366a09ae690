#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    gputape_fuzz::checks::npy(bytes);
});
