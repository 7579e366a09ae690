//! The file that has one input's frames: an array, one of an archive's, or raw bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use gputape_engine::model::Port;
use gputape_tape::text;

use super::{Error, Foreign, refuse_foreign};
use crate::model::{Count, Misfit, describe};
use crate::npy::{self, Reader, npz};

/// The starts of a zip archive that has a member, and of one that has none.
const ARCHIVES: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

#[derive(Debug, thiserror::Error)]
pub enum BadFile {
    #[error(transparent)]
    Array(#[from] npy::Error),
    #[error(transparent)]
    Misfit(#[from] Misfit),
    #[error(transparent)]
    Foreign(#[from] Foreign),
    #[error("the model has {}, so write NAME=FILE", listed("input", .0))]
    WhichInput(Vec<String>),
    #[error("it has {}, and none is named {wanted}; choose one with NAME=FILE:ARRAY", listed("array", .has))]
    WhichArray { wanted: String, has: Vec<String> },
    #[error(
        "it has an array {array}, and the model has only {}; if the program has another input, record frames in which that changes, or else write NAME=FILE to leave the array out", listed("input", .inputs)
    )]
    SpareInput { array: String, inputs: Vec<String> },
    #[error("an archive cannot be read from a pipe")]
    PipedArchive,
    #[error(
        "it is no .npy or .npz file, and as raw bytes it does not end with a whole frame: input {name} takes {wanted}, of {bytes} bytes"
    )]
    PartFrame { name: String, wanted: String, bytes: u64 },
    #[error("it has more frames than the other inputs")]
    Longer,
}

fn listed(noun: &str, names: &[String]) -> String {
    let (count, names) = (names.len() as u64, Vec::from_iter(names.iter().map(text::escape)));
    format!("{} ({})", text::count(count, noun), names.join(", "))
}

impl From<io::Error> for BadFile {
    fn from(error: io::Error) -> BadFile {
        BadFile::Array(error.into())
    }
}

pub(super) struct Source {
    /// `None` for raw bytes from a pipe.
    pub count: Option<Count>,
    bytes: Bytes,
    pub file: PathBuf,
    port: Port,
}

enum Bytes {
    Array { reader: Box<Reader<Box<dyn Read>>>, has_checksum: bool },
    Raw(Box<dyn BufRead>),
}

impl Source {
    /// The sources in one file, each with the index of its input. `index` is the one that the user named.
    pub fn open(
        ports: &[Port],
        index: Option<usize>,
        given: &Path,
    ) -> Result<Vec<(usize, Source)>, BadFile> {
        let split = given.to_str().and_then(|it| it.rsplit_once(':')).filter(|_| !given.exists());
        let (path, key) = split.map_or((given, None), |(path, key)| (Path::new(path), Some(key)));
        let (file, mut start) = (File::open(path)?, Vec::new());
        let size = Some(file.metadata()?).filter(|it| it.is_file()).map(|it| it.len());
        (&file).take(npy::MAGIC.len() as u64).read_to_end(&mut start)?;
        let names = || Vec::from_iter(ports.iter().map(|it| it.name.clone()));
        let only = || {
            index.or((ports.len() == 1).then_some(0)).ok_or_else(|| BadFile::WhichInput(names()))
        };
        if key.is_some() || ARCHIVES.iter().any(|magic| start.starts_with(magic)) {
            let members = npz::members(size.map(|_| path).ok_or(BadFile::PipedArchive)?)?;
            let named = |name: &str| members.iter().find(|member| member.name == name);
            let all = ports.iter().enumerate().filter_map(|(at, it)| Some((at, named(&it.name)?)));
            let mut chosen = Vec::from_iter(all.filter(|_| index.is_none() && key.is_none()));
            // An input that never changed in the recording is stored, and new values would have no effect.
            let is_spare = |name: &str| {
                let number = name.strip_prefix("in").and_then(|it| it.parse::<usize>().ok());
                number.is_some_and(|it| it >= ports.len()) && ports.iter().all(|it| it.name != name)
            };
            if let Some(spare) = members.iter().find(|it| !chosen.is_empty() && is_spare(&it.name))
            {
                return Err(BadFile::SpareInput { array: spare.name.clone(), inputs: names() });
            }
            if chosen.is_empty() {
                let index = only()?;
                let wanted = key.unwrap_or(&ports[index].name);
                let sole = members.first().filter(|_| members.len() == 1 && key.is_none());
                let has = members.iter().map(|member| member.name.clone()).collect();
                let missing = BadFile::WhichArray { wanted: text::escape(wanted), has };
                chosen.push((index, named(wanted).or(sole).ok_or(missing)?));
            }
            let open = |(index, member): (usize, &npz::Member)| {
                Ok((index, Source::array(&ports[index], path, member.open(path)?, true)?))
            };
            return chosen.into_iter().map(open).collect();
        }
        let (index, is_array) = (only()?, start == npy::MAGIC);
        let (port, whole) = (&ports[index], io::Cursor::new(start).chain(file));
        let is_named_array = path.extension().is_some_and(|it| it == "npy" || it == "npz");
        if is_array || is_named_array {
            return Ok(vec![(index, Source::array(port, path, whole, false)?)]);
        }
        refuse_foreign(path)?;
        let count = size.map(|size| match size / port.bytes {
            _ if size == 0 || !size.is_multiple_of(port.bytes) => Err(part_frame(port)),
            1 => Ok(Count::One),
            frames => Ok(Count::Sequence(frames)),
        });
        let (count, bytes) = (count.transpose()?, Bytes::Raw(Box::new(BufReader::new(whole))));
        Ok(vec![(index, Source { count, bytes, file: path.into(), port: port.clone() })])
    }

    fn array(
        port: &Port,
        file: &Path,
        bytes: impl Read + 'static,
        has_checksum: bool,
    ) -> Result<Source, BadFile> {
        let reader = Reader::new(Box::new(BufReader::new(bytes)) as Box<dyn Read>)?;
        let count = Some(Count::of(port, &reader.header)?);
        Ok(Source {
            count,
            bytes: Bytes::Array { reader: reader.into(), has_checksum },
            file: file.into(),
            port: port.clone(),
        })
    }

    /// Returns `false` if a pipe has ended.
    pub fn read(&mut self, frame: &mut [u8]) -> Result<bool, BadFile> {
        match &mut self.bytes {
            Bytes::Array { reader, .. } => reader.read(frame)?,
            Bytes::Raw(bytes) => {
                if bytes.fill_buf()?.is_empty() {
                    return Ok(false);
                }
                bytes.read_exact(frame).map_err(|error| match error.kind() {
                    io::ErrorKind::UnexpectedEof => part_frame(&self.port),
                    _ => error.into(),
                })?
            }
        }
        Ok(true)
    }

    /// Fails unless it was sound, and all of it has been read or the run `is_cut` short.
    pub fn finish(&mut self, is_cut: bool) -> Result<(), BadFile> {
        match &mut self.bytes {
            Bytes::Array { reader, has_checksum: true } if is_cut => Ok(reader.skip_rest()?),
            _ if is_cut => Ok(()),
            Bytes::Array { reader, .. } => Ok(reader.finish()?),
            Bytes::Raw(bytes) => bytes.fill_buf()?.is_empty().then_some(()).ok_or(BadFile::Longer),
        }
    }

    pub fn blame(&self, cause: BadFile) -> Error {
        Error::File { file: self.file.clone(), cause: cause.into() }
    }
}

fn part_frame(port: &Port) -> BadFile {
    BadFile::PartFrame { name: port.name.clone(), wanted: describe(port), bytes: port.bytes }
}
