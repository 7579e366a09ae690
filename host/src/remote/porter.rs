//! The process on another machine that keeps a command's files there, and both ends of its protocol.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gputape_tape::{Tape, text};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Connection, Machine, Order};
use crate::worker::frame;

const CHUNK: u64 = 4 << 20;

/// The file that a worker writes a trimmed tape to.
const OUTPUT: &str = "out/cut.tape";

/// A porter locks this file in its folder. A folder whose lock is free has outlived a restart.
const LOCK: &str = "porter.lock";

/// Paths are relative to the porter's folder.
#[derive(Serialize, Deserialize)]
enum Errand {
    Folder(PathBuf),
    /// Writes at an offset. At 0, it makes the file anew.
    Write(PathBuf, u64, ByteBuf),
    Read(PathBuf, u64),
}

/// The bytes that were read, or else the whole path.
type Answer = Result<ByteBuf, String>;

pub(super) struct Porter {
    connection: Connection,
    /// What is there already, with its path there.
    tapes: Vec<(Rc<Tape>, OsString)>,
    others: HashMap<OsString, OsString>,
}

impl Porter {
    pub fn start(machine: &Machine) -> io::Result<Porter> {
        let connection = Connection::open(machine, &Order::Porter)?;
        Ok(Porter { connection, tapes: Vec::new(), others: HashMap::new() })
    }

    pub fn is_on(&self, machine: &Machine) -> bool {
        self.connection.machine == *machine
    }

    fn ask(&mut self, errand: &Errand) -> io::Result<Vec<u8>> {
        let (requests, replies) = self.connection.links();
        let answer =
            frame::send(requests, frame::MESSAGE, errand).and_then(|()| frame::receive(replies));
        let answer: Answer = answer.map_err(|_| self.connection.lost(None))?;
        let machine = &self.connection.machine;
        let refused = |cause| format!("cannot keep files on {machine}: {}", text::escape(cause));
        answer.map(ByteBuf::into_vec).map_err(|cause| io::Error::other(refused(cause)))
    }

    fn put(&mut self, name: PathBuf, mut from: impl Read) -> io::Result<OsString> {
        let mut offset = 0;
        loop {
            let mut bytes = Vec::new();
            let len = (&mut from).take(CHUNK).read_to_end(&mut bytes)? as u64;
            let path = self.ask(&Errand::Write(name.clone(), offset, bytes.into()))?;
            offset += len;
            if len < CHUNK {
                return Ok(OsString::from_vec(path));
            }
        }
    }

    /// A recording that was cut short is in several files, and goes as one.
    pub fn put_tape(&mut self, tape: &Rc<Tape>, path: &Path) -> io::Result<OsString> {
        if let Some((_, there)) = self.tapes.iter().find(|known| Rc::ptr_eq(&known.0, tape)) {
            return Ok(there.clone());
        }
        let name = format!("{}.tape", self.tapes.len()).into();
        let there = if path.is_file() && !tape.recovered() && tape.flight.is_none() {
            self.put(name, File::open(path)?)?
        } else {
            let mut packed = tempfile::tempfile()?;
            tape.pack(packed.try_clone()?).and_then(|_| packed.rewind())?;
            self.put(name, packed)?
        };
        self.tapes.push((tape.clone(), there.clone()));
        Ok(there)
    }

    pub fn put_file(&mut self, path: &Path) -> io::Result<OsString> {
        let cannot_read = |error| {
            io::Error::other(format!("cannot read {}: {}", text::path(path), text::cause(&error)))
        };
        let name = Path::new("in").join(path.file_name().unwrap_or("file".as_ref()));
        let name = Path::new(&self.others.len().to_string()).join(name);
        let there = self.put(name, File::open(path).map_err(cannot_read)?)?;
        self.others.insert(there.clone(), there.clone());
        Ok(there)
    }

    /// A folder there that stands for one here.
    pub fn folder_for(&mut self, here: &OsStr) -> io::Result<OsString> {
        if !self.others.contains_key(here) {
            let there = self.ask(&Errand::Folder(self.others.len().to_string().into()))?;
            self.others.insert(here.into(), OsString::from_vec(there));
        }
        Ok(self.others[here].clone())
    }

    /// Gives a worker a file to write to. Each new worker empties it.
    pub fn put_output(&mut self) -> io::Result<OsString> {
        self.put(OUTPUT.into(), io::empty())
    }

    pub fn fetch_output(&mut self, mut to: File) -> io::Result<()> {
        loop {
            let bytes = self.ask(&Errand::Read(OUTPUT.into(), to.stream_position()?))?;
            if bytes.is_empty() {
                return Ok(());
            }
            to.write_all(&bytes)?;
        }
    }
}

/// Runs errands until the input ends, and then removes its folder.
#[allow(unsafe_code)]
pub(super) fn serve(mut input: File, mut output: File) -> io::Result<()> {
    // SAFETY: no handler is installed. adbd hangs up on its shell, and the folder must still go.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let home = crate::scratch().map_err(|error| error.to_string());
    let _lock = home.as_ref().ok().map(|home| claim(home.path()));
    while let Ok(errand) = frame::receive(&mut input) {
        let answer: Answer = home.as_ref().map_err(String::clone).and_then(|home| {
            run(home.path(), errand).map(ByteBuf::from).map_err(|error| text::cause(&error))
        });
        frame::send(&mut output, frame::MESSAGE, &answer)?;
    }
    Ok(())
}

/// Locks this porter's folder, and removes those beside it whose porters died with the machine.
fn claim(home: &Path) -> io::Result<File> {
    let draft = home.join("new.lock");
    let lock = File::create(&draft)?;
    let try_lock =
        |file: &File| rustix::fs::flock(file, rustix::fs::FlockOperation::NonBlockingLockExclusive);
    try_lock(&lock)?;
    fs::rename(draft, home.join(LOCK))?;
    for entry in home.parent().unwrap_or(home).read_dir()?.flatten() {
        let is_left = entry.file_name().as_encoded_bytes().starts_with(b"gputape-")
            && File::open(entry.path().join(LOCK)).is_ok_and(|other| try_lock(&other).is_ok());
        if is_left {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(lock)
}

fn run(home: &Path, errand: Errand) -> io::Result<Vec<u8>> {
    let (Errand::Folder(name) | Errand::Write(name, ..) | Errand::Read(name, _)) = &errand;
    let path = home.join(name);
    match errand {
        Errand::Folder(_) => fs::create_dir_all(&path)?,
        Errand::Write(_, offset, bytes) => {
            fs::create_dir_all(path.parent().unwrap_or(home))?;
            let file =
                File::options().write(true).create(true).truncate(offset == 0).open(&path)?;
            file.write_all_at(&bytes, offset)?;
        }
        Errand::Read(_, offset) => {
            let (mut file, mut bytes) = (File::open(&path)?, Vec::new());
            file.seek(io::SeekFrom::Start(offset))?;
            return file.take(CHUNK).read_to_end(&mut bytes).map(|_| bytes);
        }
    }
    Ok(path.into_os_string().into_encoded_bytes())
}
