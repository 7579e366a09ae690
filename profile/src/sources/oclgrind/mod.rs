//! Oclgrind's exact counts, which it prints on standard output after each launch.

mod calls;

use std::fs::File;
use std::io::{Read, Seek};

use gputape_host::ScratchError;
use gputape_tape::text;

use super::error::{Result, Unavailable, cannot};
use super::{Sampler, Source, Target};
use crate::pass::Job;
use crate::{Counter, Value};

pub const SOURCE: Source =
    Source { name: "oclgrind", has_run_on_hardware: true, list, sampler: Some(start) };

const CATCH: &str = "catch what Oclgrind prints";
const HEADING: &str = "Instructions executed for kernel '";

/// By their numbers in LLVM.
const SPACES: [&str; 4] = ["private", "global", "constant", "local"];

/// Each counter, how the instructions that it adds up start, and whether it takes their bytes.
fn counters() -> Vec<(String, String, bool)> {
    let mut all = vec![("instructions".into(), String::new(), false)];
    all.extend([("branches", "br"), ("calls", "call")].map(|(a, b)| (a.into(), b.into(), false)));
    for space in SPACES {
        for verb in ["load", "store"].into_iter().filter(|&it| (space, it) != ("constant", "store"))
        {
            all.push((format!("{space}_{verb}s"), format!("{verb} {space}"), false));
            all.push((format!("{space}_{verb}_bytes"), format!("{verb} {space}"), true));
        }
    }
    all
}

fn list(target: &Target, _: &[String]) -> Vec<Counter> {
    let is_here = matches!(target, Target::OpenCl(it) if it.device.title().contains("Oclgrind"));
    let counter = |(name, start, is_bytes): (String, String, bool)| {
        let counter = match (is_bytes, &*start) {
            (true, _) => Counter::new(
                name,
                "bytes",
                format!("moved by `{start}` instructions and built-ins"),
            ),
            (_, "") => Counter::new(name, "instructions", "LLVM instructions of all work-items"),
            _ => Counter::new(name, "instructions", format!("`{start}` instructions")),
        };
        counter.unless((!is_here).then_some("only Oclgrind counts it; try --device oclgrind"))
    };
    counters().into_iter().map(counter).collect()
}

struct Counts {
    wanted: Vec<(String, bool)>,
    /// Stands in for standard output.
    printed: File,
}

fn start(names: &[&str], _: &Job) -> Result<Box<dyn Sampler>> {
    let no_room =
        |cause| Unavailable::Scratch(ScratchError::new(&std::env::temp_dir(), cause).into());
    let printed = tempfile::tempfile().map_err(no_room)?;
    rustix::stdio::dup2_stdout(&printed).map_err(std::io::Error::from).map_err(cannot(CATCH))?;
    // SAFETY: the process has one thread.
    unsafe {
        std::env::set_var("OCLGRIND_INST_COUNTS", "1");
        std::env::set_var("LC_ALL", "C");
        // That would run only two work-groups.
        std::env::remove_var("OCLGRIND_QUICK");
    }
    let find = |name: &&str| counters().into_iter().find(|it| it.0 == *name).map(|it| (it.1, it.2));
    Ok(Box::new(Counts { wanted: names.iter().filter_map(find).collect(), printed }))
}

impl Sampler for Counts {
    fn begin(&mut self) -> Result<()> {
        self.printed.set_len(0).and_then(|()| self.printed.rewind()).map_err(cannot(CATCH))
    }

    fn end(&mut self) -> Result<Vec<Value>> {
        let mut bytes = Vec::new();
        let read = self.printed.rewind().and_then(|()| self.printed.read_to_end(&mut bytes));
        read.map_err(cannot(CATCH))?;
        // What the kernel itself prints comes first.
        let printed = String::from_utf8_lossy(&bytes);
        let (_, table) = printed.rsplit_once(HEADING).ok_or(Unavailable::NothingPrinted)?;
        Ok(self.wanted.iter().map(|(start, is_bytes)| total(table, start, *is_bytes)).collect())
    }
}

/// Adds up the lines of `COUNT - INSTRUCTION` whose instruction has this start.
fn total(table: &str, start: &str, is_bytes: bool) -> Value {
    let digits = |text: &str| {
        text.chars().filter_map(|c| c.to_digit(10)).fold(0.0, |sum, it| sum * 10.0 + f64::from(it))
    };
    let space = SPACES.iter().position(|space| start.ends_with(space)).filter(|_| is_bytes);
    let mut sum = 0.0;
    for (count, what) in table.lines().filter_map(|line| line.split_once(" - ")) {
        if what.starts_with(start) {
            sum += digits(if is_bytes { what } else { count });
        } else if let Some((space, function)) = space.zip(what.strip_prefix("call ")) {
            let Some(each) = calls::bytes_moved(function, space as u8, start.starts_with("store"))
            else {
                let function = text::escape(function.as_bytes());
                return Value::Unavailable(format!("Oclgrind gives no bytes for {function}"));
            };
            sum += digits(count) * each;
        }
    }
    Value::Number(sum)
}
