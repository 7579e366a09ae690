#![no_main]

use gputape_fuzz::{checks, run};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    checks::rd(bytes, &run);
});
