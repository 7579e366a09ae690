#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    gputape_fuzz::checks::ir3(bytes);
});
