//! `gputape show`: one launch, with its arguments before and after.

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use gputape_host::findings::Verdict;
use gputape_host::inspect::{Array, Inspector, Shape, Type, When};
use gputape_host::level_of;
use gputape_host::trial::Job;
use gputape_tape::{Tape, text};

use crate::console::{self, Console};
use crate::output::{Destination, Template};
use crate::terminal::{self, Paint};
use crate::{filter, reading, replay, show};

/// Show one launch: its sizes, and every argument before and after it
///
/// It runs the tape as far as that launch. With no --launch, it lists the launches and runs nothing.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape show run.tape
  gputape show run.tape --launch 8
  gputape show run.tape --launch 8 --arg src --before -o src.npy
  gputape show run.tape --launch 8 --arg dst --type float --shape 480x640 -o dst.png

Exit status: 0 done, 1 the launch crashed or hung, 2 it could not be done.")]
pub struct Args {
    /// A tape, or a recording that was cut short
    file: PathBuf,
    /// The launch, counted from 0
    #[arg(long, value_name = "N", allow_hyphen_values = true, value_parser = launch_number)]
    launch: Option<u64>,
    /// Only this argument, by index or name, with some of its values
    #[arg(long, value_name = "A", requires = "launch")]
    arg: Option<String>,
    /// Take the argument as it was before the launch
    #[arg(long, requires = "arg")]
    before: bool,
    /// Save the argument: as .npy, .csv or .png by the name's ending, and else as bytes
    #[arg(short, long, value_name = "OUT", requires = "arg")]
    output: Option<PathBuf>,
    /// The argument's sides, rows first, such as 480x640x3; one may be -1 [default: the image's or the grid's]
    #[arg(long, value_name = "SIDES", requires = "arg", allow_hyphen_values = true)]
    shape: Option<Shape>,
    /// The type of its elements, such as float, half, uchar4 or int32; with no --arg, that of all bytes [default: the kernel's]
    #[arg(long = "type", value_name = "TYPE", requires = "launch")]
    element: Option<Type>,
    /// Only its bytes A to B-1, as where a buffer is larger than its data; either end may be left out
    #[arg(long, value_name = "A..B", requires = "arg", value_parser = filter::range)]
    bytes: Option<Range<u64>>,
    /// Also print the source of the launch's program
    #[arg(long, requires = "launch", conflicts_with = "output")]
    source: bool,
    /// An index from `gputape devices`, part of a name, adb[:SERIAL] or ssh:HOST [default: the most like the recorded one]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Give up on a launch that has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn launch_number(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "write a number from 0 on, as `gputape show FILE` lists them")
}

pub fn run(args: Args) -> Result<u8> {
    let failed = || format!("cannot show {}", text::path(&args.file));
    let status = reading::with(&args.file, |tape| args.show(&tape).with_context(failed));
    console::interruption().map_or(status, Ok)
}

impl Args {
    fn show(&self, tape: &Rc<Tape>) -> Result<u8> {
        let out = self.output.as_ref().map(|name| Template::new(name).expand(std::process::id()));
        let (out, scratch) = (out.map(Destination::sparing_tapes).transpose()?, replay::scratch()?);
        let (device, timeout) = (self.device.clone(), self.timeout);
        let job = Job { device, timeout, ..Job::new(&self.file, scratch.path(), level_of(tape)) };
        let mut inspector = Inspector::new(tape.clone(), job)?;
        reading::warn_of_problems(tape, &self.file);
        inspector.work().limits().iter().for_each(terminal::warn);
        let Some(number) = self.launch else { return self.list(&inspector) };
        let chosen = self.arg.as_ref().map(|arg| inspector.argument(number, arg)).transpose()?;
        let mut console = Console::new(tape, "running");
        if let Some((index, out)) = chosen.zip(out) {
            let array = inspector.array(number, index, self.when(), &mut console.court())?;
            drop(console);
            show::save(&self.recast(array, &inspector, number)?, &out)?;
            return Ok(0);
        }
        let mut view = inspector.view(number, &mut console.court())?;
        drop(console);
        view.args.retain(|arg| chosen.is_none_or(|index| index == arg.index));
        if self.source {
            view.source = inspector.source(number)?;
            if view.source.is_none() {
                terminal::warn("the tape has its program only as a binary");
            }
        }
        if chosen.is_none() {
            view.take_bytes_as(self.element, &inspector.launch(number)?);
        }
        for arg in view.args.iter_mut().filter(|arg| chosen.is_some() && !arg.arrays.is_empty()) {
            let arrays = std::mem::take(&mut arg.arrays).into_iter();
            arg.hold(arrays.map(|it| self.recast(it, &inspector, number)).collect::<Result<_>>()?);
        }
        match self.json {
            true => replay::print_json(&view)?,
            false => {
                let values = chosen.map(|_| self.when());
                terminal::report(show::launch(&view, values, Paint::stdout()))?
            }
        }
        Ok(view.stopped.map_or(0, |_| Verdict::Differ.status()))
    }

    fn when(&self) -> When {
        if self.before { When::Before } else { When::After }
    }

    fn recast(&self, array: Array, inspector: &Inspector, number: u64) -> Result<Array> {
        let launch = inspector.launch(number)?;
        let array = self.bytes.iter().try_fold(array, |array, range| array.part(range.clone()));
        let array = array.and_then(|it| it.recast(self.element, self.shape.as_ref(), &launch));
        let name = text::escape(self.arg.as_deref().unwrap_or_default());
        array.map_err(|error| anyhow!("argument {name} of launch {number}: {error}"))
    }

    fn list(&self, inspector: &Inspector) -> Result<u8> {
        let launches = inspector.launches();
        match self.json {
            true => replay::print_json(&serde_json::json!({ "launches": launches }))?,
            false => terminal::report(show::list(inspector, &launches)?)?,
        }
        Ok(0)
    }
}
