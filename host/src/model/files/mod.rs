//! Runs a model from files to files, with one frame in memory at a time.

mod sink;
mod source;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use gputape_engine::Observer;
use gputape_tape::{Tape, text};

pub use self::sink::{Format, Sink};
use self::source::{BadFile, Source};
use super::{Count, Manifest, Misfit, Runtime, Sequence, apart, describe, find};
use crate::trial::Audience;

/// The extensions of files that users may take for arrays, and whose bytes are no frames.
const FOREIGN: &str = "csv tsv txt json png jpg jpeg bmp tif tiff pgm ppm wav mp4 y4m \
    pt pth pkl safetensors h5 mat gz xz zst";

/// Fails if a file's name says that it has a format of its own.
pub fn refuse_foreign(file: &Path) -> Result<(), Foreign> {
    let extension = file.extension().unwrap_or_default();
    FOREIGN
        .split(' ')
        .find(|it| extension.eq_ignore_ascii_case(it))
        .map(Foreign)
        .map_or(Ok(()), Err)
}

#[derive(Debug, thiserror::Error)]
#[error(
    "frames are not kept in .{0} files; use a .npy or .npz file, or for raw bytes, a name such as frames.raw"
)]
pub struct Foreign(&'static str);

/// A file for one input. Without a name, it is an archive of several, or is for the only input.
#[derive(Clone)]
pub struct Binding {
    pub name: Option<String>,
    pub file: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] super::Error),
    #[error("cannot use {}: {cause}", text::path(.file))]
    File { file: PathBuf, cause: Box<BadFile> },
    #[error(transparent)]
    Misfit(#[from] Misfit),
    #[error("input {0} is given more than once; to run several frames, stack them in one array")]
    Repeated(String),
    #[error("input {name} ({wanted}) is not given; add --input {name}=FILE")]
    Missing { name: String, wanted: String },
    #[error("--frames asks for {asked}, and the inputs have {}", text::count(*.given, "frame"))]
    TooFewFrames { asked: u64, given: u64 },
    #[error("input {name} ends after {}, before the others", text::count(*.frames, "frame"))]
    EndsEarly { name: String, frames: u64 },
    #[error("cannot write an output: {}", text::cause(.0))]
    Output(std::io::Error),
    #[error("the model {trouble} in {place}")]
    Trouble { trouble: crate::worker::Trouble, place: String },
    #[error("{0}")]
    Other(String),
}

/// A file for each of a model's inputs, which has been seen to fit.
pub struct Feed {
    sources: Vec<Source>,
    /// `None` until a pipe has ended.
    sequence: Option<Sequence>,
    /// Whether it stops before its files end.
    is_cut: bool,
}

impl Feed {
    /// `frames` is how many to run, if the user has said.
    pub fn open(
        manifest: &Manifest,
        given: &[Binding],
        frames: Option<u64>,
    ) -> Result<Feed, Error> {
        let ports = &manifest.inputs;
        let mut sources = Vec::from_iter(ports.iter().map(|_| None));
        for Binding { name, file } in given {
            let index = name.as_ref().map(|name| find(ports, "input", name)).transpose()?;
            let bad = |cause: BadFile| Error::File { file: file.clone(), cause: cause.into() };
            for (index, source) in Source::open(ports, index, file).map_err(bad)? {
                if sources[index].replace(source).is_some() {
                    return Err(Error::Repeated(ports[index].name.clone()));
                }
            }
        }
        let sources = sources.into_iter().zip(ports).map(|(source, port)| {
            source.ok_or_else(|| Error::Missing { name: port.name.clone(), wanted: describe(port) })
        });
        let sources = sources.collect::<Result<Vec<Source>, _>>()?;
        let counts = Vec::from_iter(sources.iter().map(|it| it.count.unwrap_or(Count::One)));
        let (own, varies) = (Sequence::of(ports, &counts)?, counts.iter().any(|it| it.varies()));
        let sequence = match frames {
            Some(asked) if varies && asked > own.frames() => {
                return Err(Error::TooFewFrames { asked, given: own.frames() });
            }
            Some(asked) => Some(Sequence(Count::Sequence(asked))),
            None => Some(own).filter(|_| varies || sources.iter().all(|it| it.count.is_some())),
        };
        Ok(Feed { sources, sequence, is_cut: frames.is_some() })
    }

    pub fn frames(&self) -> Option<u64> {
        self.sequence.map(Sequence::frames)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().map(|source| &*source.file)
    }

    /// Fills the inputs for a frame. It returns `false` once there is none.
    fn next(&mut self, frame: u64, runtime: &mut Runtime) -> Result<bool, Error> {
        let (mut ended, mut goes_on) = (None, self.sequence.is_some());
        if self.frames() == Some(frame) {
            return Ok(false);
        }
        for (index, source) in self.sources.iter_mut().enumerate() {
            if frame == 0 || source.count.is_none_or(Count::varies) {
                match source.read(runtime.input(index)?).map_err(|it| source.blame(it))? {
                    true => goes_on |= source.count.is_none(),
                    false => ended = Some(index),
                }
            }
        }
        match ended {
            Some(index) if goes_on => {
                let name = runtime.manifest().inputs[index].name.clone();
                Err(Error::EndsEarly { name, frames: frame })
            }
            _ => Ok(ended.is_none()),
        }
    }

    fn pump(
        mut self,
        runtime: &mut Runtime,
        sinks: &mut [Sink],
        observer: &mut dyn Observer,
    ) -> Result<u64, Error> {
        sinks.iter_mut().try_for_each(Sink::start).map_err(Error::Output)?;
        let mut frames = 0;
        while self.next(frames, runtime)? {
            observer.call(frames, "frame");
            runtime.step()?;
            for sink in &mut *sinks {
                sink.add(runtime.output(sink.output)?).map_err(Error::Output)?;
            }
            frames += 1;
        }
        for source in &mut self.sources {
            source.finish(self.is_cut).map_err(|cause| source.blame(cause))?;
        }
        let sequence = self.sequence.unwrap_or(Sequence(Count::Sequence(frames)));
        for sink in sinks {
            let header = sequence.header(&runtime.manifest().outputs[sink.output]);
            sink.finish(&header).map_err(Error::Output)?;
        }
        Ok(frames)
    }
}

/// How to run a model.
pub struct Run<'a> {
    pub tape: Rc<Tape>,
    pub path: &'a Path,
    pub device: Option<&'a str>,
    /// The longest that loading, or one frame, may take.
    pub timeout: Option<Duration>,
}

impl Run<'_> {
    /// Returns the number of frames. For the audience, each frame is a call.
    pub fn stream(
        self,
        feed: Feed,
        sinks: &mut [Sink],
        audience: &mut dyn Audience,
    ) -> Result<u64, Error> {
        let outcome = apart::run(audience, self.timeout, |beacon| {
            let mut runtime = Runtime::of(self.tape, self.path, self.device);
            let frames = runtime.as_mut().map_err(|error| error.to_string()).and_then(|runtime| {
                feed.pump(runtime, sinks, beacon).map_err(|error| error.to_string())
            });
            // The process ends here, which frees it all sooner than the driver would.
            std::mem::forget(runtime);
            frames
        });
        match outcome {
            Ok(frames) => frames.map_err(Error::Other),
            Err(apart::Error::Trouble(trouble, at)) => {
                let place = at.name.map_or("its start-up".into(), |_| format!("frame {}", at.call));
                Err(Error::Trouble { trouble, place })
            }
            Err(error) => Err(Error::Other(error.to_string())),
        }
    }
}
