//! What recording adds to OpenCL's calls, to other files' system calls, and to a program's memory.

use anyhow::Result;

use super::Work;
use super::measure::Rig;
use super::table::{Figures, MIB, Way, compare, ratio, target};

pub fn run(rig: &Rig) -> Result<()> {
    let work = |arguments| Work { rig, program: rig.program, arguments };
    let table =
        |title: &str, work: Work, count, others: Vec<Option<Way>>| -> Result<Option<Figures>> {
            let ways = [work.bare("bare", count), work.recorded("gputape", &[], count)];
            let ways = ways.into_iter().chain(others.into_iter().flatten()).collect();
            rig.wants(title).then(|| compare(title, rig.runs, ways)).transpose()
        };

    // That many calls fill a lane 200 times.
    for (title, arguments) in [
        ("clSetKernelArg, one thread", &["set-arg", "1"]),
        ("clSetKernelArg, two threads", &["set-arg", "2"]),
    ] {
        let peer = work(arguments).under_peer("CLI_CallLogging", 500_000);
        let floor = work(&["floor-call"]).bare("floor", 5_000_000);
        if let Some(all) = table(title, work(arguments), 5_000_000, vec![peer, Some(floor)])? {
            target(
                "time added, over the peer's",
                all.added("gputape") / all.added("peer"),
                1.0 / 15.0,
            );
            target("bytes of tape", all.bytes("gputape"), 16.0);
            ratio(
                "time added, over two clock reads and a store",
                all.added("gputape") / all.wall("floor"),
            );
        }
    }

    let launch = work(&["launch"]);
    table(
        "empty launch and clFinish",
        launch,
        20_000,
        vec![launch.under_peer("CLI_CallLogging", 20_000)],
    )?;

    let upload = work(&["upload-word"]);
    let others = vec![
        upload.under_peer("CLI_CaptureReplay", 5),
        Some(work(&["floor-read"]).bare("floor", 20)),
    ];
    if let Some(all) = table("64 MiB upload and a launch, one word changed", upload, 20, others)? {
        target("time, over the bare time", all.wall("gputape") / all.wall("bare"), 2.0);
        target("KiB of tape", all.bytes("gputape") / 1024.0, 256.0);
        ratio("time added, over a plain read", all.added("gputape") / all.wall("floor"));
    }

    let (upload, file) = (work(&["upload-new"]), rig.scratch.join("floor").display().to_string());
    let write = ["floor-write", &file];
    let floor = Work { arguments: &write, ..upload }.bare("floor", 10);
    let others = vec![upload.under_peer("CLI_CaptureReplay", 10), Some(floor)];
    if let Some(all) = table("64 MiB upload and a launch, all new", upload, 10, others)? {
        target("time, over the peer's", all.wall("gputape") / all.wall("peer"), 1.0 / 3.0);
        ratio("time added, over a plain write to a file", all.added("gputape") / all.wall("floor"));
    }

    for (threads, arguments) in [(1.0, &["memory", "1"]), (8.0, &["memory", "8"])] {
        let title = format!("memory, with {threads} calling threads and 256 MiB of new uploads");
        if let Some(all) = table(&title, work(arguments), 1, Vec::new())? {
            target(
                "MiB added",
                (all.peak("gputape") - all.peak("bare")) / MIB,
                16.0 + 4.0 * threads,
            );
        }
    }

    for arguments in [&["other", "ioctl"], &["other", "mmap"], &["other", "close"]] {
        let title = format!("{} on another descriptor, less the raw system call", arguments[1]);
        if let Some(all) = table(&title, work(arguments), 200_000, Vec::new())? {
            target("ns added", all.added("gputape"), 20.0);
        }
    }
    Ok(())
}
