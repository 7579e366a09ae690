//! SIGKILL at a seeded moment, to the program, the recorder or both. `GPUTAPE_TEST_KILLS` sets how often.

use crate::harness::{Lab, Run, TAPE};
use std::time::Duration;
use std::{env, fs, thread};

/// How many of each thread's calls the tape has as finished, in order and with none left out.
fn finished_calls(lab: &Lab) -> [u32; 4] {
    let dumped = lab.gputape(&["dump", TAPE, "--name", "clSetKernelArg"]).run().ok();
    assert!(!dumped.stderr.contains("incomplete"), "{}", dumped.stderr);
    let mut counts = [0; 4];
    let value =
        |line: &str| line.strip_suffix("}) = CL_SUCCESS")?.rsplit_once('=')?.1.parse::<u32>().ok();
    for value in dumped.stdout.lines().filter_map(value).filter(|&value| value >= 1_000_000) {
        let count = &mut counts[value as usize / 1_000_000 - 1];
        assert_eq!(value % 1_000_000, *count, "a call is missing or twice");
        *count += 1;
    }
    counts
}

#[test]
fn no_finished_call_is_lost_and_every_command_opens_what_is_left() {
    let rounds: u64 = env::var("GPUTAPE_TEST_KILLS").map_or(9, |rounds| rounds.parse().unwrap());
    let mut midway = 0;
    for round in 0..rounds {
        let lab = Lab::new();
        let mut running = lab.record(&[], &lab.program("counted")).start();
        let program = running.wait_for_pause();
        running.type_line();
        thread::sleep(Duration::from_micros(
            (round.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % 30_000,
        ));
        running.signal([program, running.pid(), -running.pid()][round as usize % 3], libc::SIGKILL);
        running.send("");
        running.wait_for_exit();
        running.wait_for_group();

        let made = fs::read(lab.path("counts")).unwrap();
        let made: Vec<_> =
            made.as_chunks().0.iter().map(|count| u32::from_ne_bytes(*count)).collect();
        let kept = finished_calls(&lab);
        // A thread may have died between a call and its count.
        let agree = made.iter().zip(kept).all(|(&made, kept)| kept == made || kept == made + 1);
        assert!(agree, "round {round}: the program made {made:?}, and the tape has {kept:?}");
        assert!(round % 3 != 1 || kept == [4000; 4], "the program did not outlive its recorder");
        midway += u64::from(kept.iter().any(|count| (1..4000).contains(count)));

        lab.info();
        // Each victim in turn, and less often as the rounds go on.
        if round % 30 < 3 {
            lab.assert_replays(1);
            for line in [
                "trim --launches 0..1 -o part.tape",
                "diff",
                "profile",
                "report -o page.html",
                "export --to perfetto -o run.pftrace",
                "export --to c -o c",
                "export --to sources -o sources",
                "pack -o packed.tape",
            ] {
                lab.gputape(&line.split(' ').collect::<Vec<_>>()).arg(TAPE).run().ok();
            }
        }
    }
    eprintln!("{midway} of {rounds} kills came while the threads were making calls");
    assert!(midway > 0);
}
