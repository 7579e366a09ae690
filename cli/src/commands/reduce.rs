//! `gputape reduce`: shrinks the launch at which two sides disagree.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use gputape_host::diff::{self, Kind};
use gputape_host::reduce::{self, Progress, Reduced, Size, Summary};
use gputape_host::trial::Court;
use gputape_host::{Level, level_of};
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::diff::{for_vendor, sides, to_text};
use crate::output::{self, Template};
use crate::terminal::{self, Paint};
use crate::{reading, replay};

/// How often it says how far it has got.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// Find the launch at which two sides disagree, and shrink its source, its grid and its data
///
/// It writes what `diff -o` does, and the kernel alone as reduced.cl. Each step must keep the
/// disagreement, the crash or the hang. Where Oclgrind is installed, it must also keep the kernel free
/// of undefined behaviour. Ctrl-C stops the search, and writes the best so far.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape reduce run.tape --device pocl --against nvidia -o repro
  gputape reduce run.tape --against-env OCL_ICD_VENDORS=new-driver/ -o repro

Exit status, as for diff: 0 they agree, so there is nothing to reduce, 1 they do not and DIR is
written, 2 it could not be done, 3 inconclusive.")]
pub struct Args {
    /// A tape, or a recording that was cut short
    file: PathBuf,
    #[command(flatten)]
    sides: sides::Args,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Stop with the best so far once the search has taken this long
    #[arg(long, value_name = "SECONDS", default_value = "240", value_parser = replay::seconds)]
    time_limit: Duration,
    /// How many tests to run at once [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Accepted as by diff; only the first finding is reduced
    #[arg(long, hide = true)]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let failed = || format!("cannot reduce {}", text::path(&args.file));
    let status = reading::with(&args.file, |tape| args.reduce(&tape).with_context(failed));
    console::interruption().map_or(status, Ok)
}

fn describe(Summary { before, after, tests, guard, is_finished }: &Summary) -> String {
    let size = |it: &Size| {
        let lines = it.lines.map_or("a binary".into(), |lines| text::count(lines as u64, "line"));
        format!(
            "{lines}, {} and {} of data",
            text::count(it.work_items, "work-item"),
            text::size(it.input_bytes)
        )
    };
    let more = if *is_finished {
        ""
    } else {
        "\nThe search was cut short. To go on, reduce its repro.tape into another folder."
    };
    format!(
        "Reduced from {}\n          to {}, in {}.\n{guard}{more}",
        size(before),
        size(after),
        text::count(*tests, "test")
    )
}

impl Args {
    fn reduce(&self, tape: &Rc<Tape>) -> Result<u8> {
        if level_of(tape) == Level::Kernel {
            bail!(
                "it has a kernel driver's submissions, and only an OpenCL kernel has a source to shrink; `trim` cuts submissions out"
            );
        }
        let folder = Template::new(&self.output).expand(std::process::id());
        // A folder that cannot be written should not cost the user the whole search.
        output::try_folder(&folder, &["repro.tape", "reduced.cl", "report.txt", "Makefile"])?;
        let (plans, _scratches) = self.sides.plans([(&self.file, Level::Opencl); 2])?;
        let (is_against_tape, is_exhaustive) = (self.sides.are_alike(), self.all);
        let options = diff::Options {
            plans: plans.clone(),
            is_against_tape,
            is_exhaustive,
            wants_reproducer: true,
            wants_errors: false,
        };
        let mut found = diff::diff(tape, options, &mut Console::new(tape, "comparing").court())?;
        found.report.remarks.iter().for_each(terminal::warn);
        let mut json = serde_json::to_value(&found.report)?;
        if !self.json {
            terminal::report(to_text(&found.report, Paint::stdout()))?;
        }
        match found.report.first.as_ref().map(|first| &first.kind) {
            None => terminal::remark("there is no finding, so nothing is reduced"),
            Some(Kind::Differs(_) | Kind::Block { .. }) if is_against_tape => {
                bail!(
                    "only a second side can tell what a smaller kernel should give: add --against, --against-env or --against-build-options"
                )
            }
            Some(_) => {
                let Reduced { summary, source, tape, mut diff } = self.search(tape, &mut found)?;
                output::fill_folder(&folder, |new| {
                    let mut deaf = ();
                    let court = Court::new(std::env::current_exe().ok(), &mut deaf);
                    diff.write_reproducer(&tape, &court, new)??;
                    source
                        .iter()
                        .try_for_each(|source| std::fs::write(new.join("reduced.cl"), source))?;
                    let report = for_vendor(&diff.report, &plans, found.sides_for_vendor());
                    Ok(std::fs::write(
                        new.join("report.txt"),
                        format!("{report}\n{}\n", describe(&summary)),
                    )?)
                })?;
                json["reduced"] = serde_json::to_value(&summary)?;
                if !self.json {
                    terminal::report(describe(&summary))?;
                }
                terminal::remark(format_args!("wrote the reproducer to {}", text::path(&folder)));
            }
        }
        if self.json {
            replay::print_json(&json)?;
        }
        Ok(found.report.status())
    }

    fn search(&self, tape: &Tape, found: &mut diff::Diff) -> Result<Reduced> {
        let (start, mut next) = (Instant::now(), Duration::ZERO);
        let progress = &mut |Progress { pass, lines, tests }| {
            if start.elapsed() >= next {
                next = start.elapsed() + PROGRESS_EVERY;
                let lines =
                    lines.map_or(String::new(), |it| text::count(it as u64, "line") + " after ");
                terminal::remark(format_args!(
                    "{} s: {lines}{}, now trying {pass}",
                    start.elapsed().as_secs(),
                    text::count(tests, "test")
                ));
            }
        };
        let jobs = self
            .jobs
            .map_or_else(|| std::thread::available_parallelism().map_or(1, Into::into), Into::into);
        let deadline = start + self.time_limit.min(Duration::from_secs(u32::MAX.into()));
        let options = reduce::Options { jobs, deadline, progress };
        Ok(reduce::reduce(found, options, &mut Console::new(tape, "reducing").court())?)
    }
}
