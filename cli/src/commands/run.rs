//! `gputape run`: runs a model on arrays.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use gputape_host::model::files::{Binding, Feed, Format, Run, Sink, refuse_foreign};
use gputape_host::model::{self, Port, find, is_name};
use gputape_host::npy::npz;
use gputape_tape::{Tape, text};
use tempfile::NamedTempFile;

use crate::console::{self, Console};
use crate::output::{Destination, Template, cannot_write, protect};
use crate::ports::split_at_equals;
use crate::{reading, replay, terminal};

/// Run a model on new inputs
///
/// An array with one more leading axis than its input is a sequence of frames. State is carried through
/// it, and each output gets that axis too. A single frame for another input then serves for all.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gputape run net.model --input in0=frames.npy --output out0=scores.npy
  gputape run net.model --input inputs.npz --output outputs.npz
  ffmpeg -i a.mp4 -f rawvideo -pix_fmt gray - | gputape run net.model --input /dev/stdin --output a.npy")]
pub struct Args {
    /// A model, from `gputape model`
    model: PathBuf,
    /// A .npy file, a .npz file (FILE:ARRAY chooses in it), or raw frames. Without NAME, it is for the only
    /// input, or is a .npz file whose arrays are named as the inputs
    #[arg(long, value_name = "[NAME=]FILE", value_parser = OsStringValueParser::new().map(binding))]
    input: Vec<Binding>,
    /// A .npy file, a .npz file that outputs can share, or for any other name, raw frames. Without NAME, it
    /// is for the only output, or is a .npz file for all
    #[arg(long, value_name = "[NAME=]FILE", value_parser = OsStringValueParser::new().map(binding))]
    output: Vec<Binding>,
    /// Run this many frames: the first of a sequence, or one frame again and again
    #[arg(long, value_name = "N")]
    frames: Option<u64>,
    /// An index from `gputape devices`, or part of a name [default: the most like the model's]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Give up on a frame that has run for this long
    #[arg(long, value_name = "SECONDS", value_parser = replay::seconds)]
    timeout: Option<Duration>,
}

fn binding(given: OsString) -> Binding {
    let named = split_at_equals(&given).map(|(name, file)| (name.trim().to_owned(), file));
    match named.filter(|(name, _)| is_name(name)) {
        Some((name, file)) => Binding { name: Some(name), file },
        None => Binding { name: None, file: given.into() },
    }
}

pub fn run(args: Args) -> Result<u8> {
    let tape = Rc::new(reading::open(&args.model)?);
    let status = stream(&args, tape);
    console::interruption().map_or(status, Ok)
}

fn stream(args: &Args, tape: Rc<Tape>) -> Result<u8> {
    let failed = || format!("cannot run {}", text::path(&args.model));
    let manifest = model::manifest(&tape, &args.model)?;
    let feed = Feed::open(&manifest, &args.input, args.frames).with_context(failed)?;
    feed.files().for_each(protect);
    let outputs = outputs(&manifest.outputs, &args.output).with_context(failed)?;
    let mut sinks = Vec::new();
    for Output { format, parts, .. } in &outputs {
        for (index, draft) in parts {
            let file = draft.as_file().try_clone()?;
            sinks.push(Sink::new(*index, &manifest.outputs[*index], *format, file));
        }
    }
    let mut console = Console::new(&tape, "running").counting(feed.frames());
    let (path, device, timeout) = (&*args.model, args.device.as_deref(), args.timeout);
    let run = Run { tape: tape.clone(), path, device, timeout };
    let frames = run.stream(feed, &mut sinks, &mut console).with_context(failed)?;
    drop(console);
    for output in outputs {
        output.put(&manifest.outputs).with_context(|| cannot_write(&output.to.name))?;
    }
    terminal::remark(format_args!("ran {}", text::count(frames, "frame")));
    Ok(0)
}

/// A file to write, and the draft of each output that goes into it.
struct Output {
    to: Destination,
    format: Format,
    parts: Vec<(usize, NamedTempFile)>,
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn outputs(ports: &[Port], given: &[Binding]) -> Result<Vec<Output>> {
    let names = || Vec::from_iter(ports.iter().map(|port| &*port.name)).join(", ");
    ensure!(
        !given.is_empty(),
        "name a file for an output with --output NAME=FILE; it has {}",
        names()
    );
    let mut outputs = Vec::<Output>::new();
    for Binding { name, file } in given {
        let is_archive = has_extension(file, "npz");
        let indices = match name {
            Some(name) => find(ports, "output", name).map(|index| index..index + 1)?,
            None if is_archive || ports.len() == 1 => 0..ports.len(),
            None => {
                bail!("it has the outputs {}, so write NAME=FILE, or name a .npz file", names())
            }
        };
        let to = Destination::sparing_tapes(Template::new(file).expand(std::process::id()))?;
        refuse_foreign(file).with_context(|| cannot_write(file))?;
        let same = outputs.iter().position(|it| to.file.is_some() && it.to.file == to.file);
        ensure!(
            is_archive || same.is_none(),
            "only a .npz file can take several outputs, not {}",
            text::path(file)
        );
        let format =
            if is_archive || has_extension(file, "npy") { Format::Npy } else { Format::Raw };
        let at = same.unwrap_or(outputs.len());
        outputs.extend(same.is_none().then_some(Output { to, format, parts: Vec::new() }));
        let Output { to, parts, .. } = &mut outputs[at];
        for index in indices {
            if parts.iter().all(|part| part.0 != index) {
                parts.push((index, to.draft().with_context(|| cannot_write(file))?));
            }
        }
    }
    Ok(outputs)
}

impl Output {
    fn put(&self, ports: &[Port]) -> std::io::Result<()> {
        if !has_extension(&self.to.name, "npz") {
            return self.parts.iter().try_for_each(|(_, draft)| self.to.accept(draft.path()));
        }
        let mut arrays = Vec::<(&str, &File)>::new();
        for (index, draft) in &self.parts {
            draft.as_file().rewind()?;
            arrays.push((&ports[*index].name, draft.as_file()));
        }
        self.to.replace(|file| npz::write(BufWriter::new(file), arrays))
    }
}
