//! What the recorder reads of the program's memory: all that the program wrote, and nothing else.

use std::fs;

use crate::harness::{Case, Fault, Lab, Run, Skip, TAPE, compile};

/// A variant of `leftovers.c` whose buffer lies on freed heap.
struct Littered(&'static str, u64);

impl Littered {
    fn check(self) {
        let lab = Lab::new();
        let recorded = lab.record(&[], &lab.program(&format!("leftovers {}", self.0))).run();
        if lab.driver.is_unknown() && !recorded.stderr.contains("littered") {
            return Skip::Hardware.because("the driver's buffers are not on the program's heap");
        }
        assert!(recorded.ok().stderr.contains("littered"));
        // LZ4 keeps the first of a run of repeats, which may start anywhere in the secret.
        let tape = fs::read(lab.path(TAPE)).unwrap();
        assert!(!tape.windows(4).any(|bytes| [b"SECR", b"ET!!"].iter().any(|it| bytes == *it)));
        lab.assert_replays(self.1);
        lab.assert_notices(Fault::Define, 1);
        lab.replay(&["--loop", "2"]).run().ok();
        lab.faulty_replay(Fault::Define, &["--loop", "2"]).run().exits(1);
    }
}

cases! {
    fresh_map_written_whole: Littered("whole", 1);
    fresh_map_written_in_part: Littered("part", 1);
    fresh_map_written_here_and_there: Littered("scattered", 1);
    fresh_map_for_reading_too: Littered("read-write", 1);
    fresh_map_opened_twice: Littered("twice", 1);
    map_after_a_kernel_wrote_a_part: Littered("after-kernel", 2);
    fresh_fine_grained_memory: Littered("fine-grained", 1);
    map_given_the_bytes_that_it_had: Case::new("leftovers recycled", 4);
}

/// A variant of `large.c` that writes to 8 MiB of host-pointer memory before each launch.
struct Written(&'static str);

impl Written {
    fn check(self) {
        let Some(lab) = Case::new(self.0, 12).record() else { return };
        lab.assert_complete(12);
        lab.assert_replays(12);
    }
}

cases! {
    write_between_waits: Written("large waited");
    write_between_unfinished_launches: Written("large queued");
    write_to_memory_that_kernels_may_write: Written("large queued-writable");
    write_by_a_system_call: Written("large system-call");
    write_by_a_read_command: Written("large read-into");
    write_through_another_mapping: Written("large shared");
    write_to_all_of_it: Written("large rewritten");
    write_by_discarding_a_page: Written("large discarded");
    write_after_closing_every_descriptor: Written("large closed");
    write_after_a_fork: Written("large forked");
}

#[test]
fn helper_threads_share_large_contents() {
    let lab = Lab::new();
    let mut program = lab.program("large frames");
    program.env("LD_PRELOAD", compile::library("libmany_cores.so", "many_cores", &[]));
    assert!(lab.record_faithfully(&mut program).stderr.contains("5 helpers"));
    lab.assert_complete(4);
    lab.assert_replays(4);
    lab.assert_notices(Fault::Define, 1);
}

cases! {
    many_reads_into_the_same_bytes: Case::new("same_bytes in-order", 300);
    the_same_out_of_order: Case::new("same_bytes out-of-order", 300);
}

#[test]
fn a_map_that_kernels_only_read_is_one_upload_for_each_frame() {
    let lab = Lab::with_tape("large mapped");
    lab.replay(&["--loop", "2"]).run().ok();
    lab.gputape(&["export", TAPE, "--to", "c", "-o", "c"]).run().ok();
    let steps = ["c/setup.c", "c/launches-0.c"]
        .map(|it| fs::read_to_string(lab.path(it)).unwrap())
        .concat();
    assert_eq!(["upload(", "patch("].map(|call| steps.matches(call).count()), [3, 0], "{steps}");
}
