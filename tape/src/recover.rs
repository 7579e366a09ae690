//! Finds what an unfinished recording left in its folder: spill files, and rings never drained.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use gputape_core::chunk::{self, ChunkHeader};
use gputape_core::ring::{Consumer, Counter, Memory, Storage};
use gputape_runtime::shared::{self, ControlFile, Folder, LaneFile};
use gputape_runtime::sys::Errno;

use crate::facts::Cut;
use crate::file::Source;

/// The rest of a tape.
pub struct Leftovers {
    /// Each holds chunks. A lane's later chunks come later.
    pub sources: Vec<Source>,
    /// Those whose files are too short to hold a ring.
    pub short_lanes: Vec<u32>,
    pub cut: Option<Cut>,
    /// What its processes knew to be lacking.
    pub missed: Vec<Vec<u8>>,
    /// Whether a recorder or a program is still writing.
    pub live: bool,
}

pub fn os_error(errno: Errno) -> io::Error {
    io::Error::from_raw_os_error(errno.0)
}

/// The numbers of the lanes that have a file with this extension, in order.
pub fn lanes_in(folder: &Path, extension: &str) -> io::Result<Vec<u32>> {
    let mut lanes = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        let parts = name.to_str().and_then(|name| name.split_once('.'));
        lanes.extend(
            parts
                .filter(|parts| parts.1 == extension)
                .and_then(|parts| parts.0.parse::<u32>().ok()),
        );
    }
    lanes.sort_unstable();
    Ok(lanes)
}

/// The folder that a tape names, which must lie beside it.
pub fn folder_beside(tape: &Path, name: &[u8]) -> Option<PathBuf> {
    let name = Path::new(OsStr::from_bytes(name)).file_name()?;
    Some(tape.canonicalize().ok()?.with_file_name(name))
}

/// The shared state in `path`, if that holds this recording.
pub fn control(path: &Path, recording: u64) -> Option<ControlFile> {
    let control = ControlFile::open(&Folder::new(path.as_os_str().as_bytes()), false).ok();
    control.filter(|control| control.recording.load(Ordering::Relaxed) == recording)
}

/// Reads `path`, or returns `None` if it does not hold this recording. It changes nothing there.
pub fn leftovers(path: &Path, recording: u64) -> io::Result<Option<Leftovers>> {
    let folder = Folder::new(path.as_os_str().as_bytes());
    let Some(control) = control(path, recording) else { return Ok(None) };
    let mut live = folder.is_locked(shared::CONTROL) == Ok(true);
    let spill = |lane| Source::Path(path.join(shared::lane_name(lane, shared::SPILL)).into());
    let mut sources: Vec<_> = lanes_in(path, shared::SPILL)?.into_iter().map(spill).collect();
    let mut short_lanes = Vec::new();
    for lane in lanes_in(path, shared::LANE)? {
        let name = shared::lane_name(lane, shared::LANE);
        live |= folder.is_locked(&name) == Ok(true);
        match folder.open(&name, libc::O_RDONLY).and_then(|file| LaneFile::map(&file, false)) {
            Ok(file) => sources.push(Source::Memory(undrained(lane, &file).into())),
            // A live recorder has just finished with it.
            Err(Errno(libc::ENOENT)) => {}
            Err(Errno(libc::EINVAL)) => short_lanes.push(lane),
            Err(errno) => return Err(os_error(errno)),
        }
    }
    let cut = control.cut_at().map(|(errno, ticket)| Cut { errno: errno.0, ticket });
    Ok(Some(Leftovers { sources, short_lanes, cut, missed: control.missed.list(), live }))
}

/// What waits in a ring, as a chunk.
fn undrained(lane: u32, file: &LaneFile) -> Vec<u8> {
    let ((position, bytes), mut chunk) = (waiting(file), Vec::new());
    if !bytes.is_empty() {
        let header = ChunkHeader::for_span(lane, position, &bytes);
        let _ = chunk::write(header, &bytes, &mut |bytes| io::Write::write_all(&mut chunk, bytes));
    }
    chunk
}

/// Where the records that wait in a ring start, and their bytes. The ring stays as it is, and may still
/// be in use.
#[allow(unsafe_code)]
pub fn waiting(file: &LaneFile) -> (u32, Vec<u8>) {
    // SAFETY: the memory is used only within this function.
    let memory = unsafe { file.ring() };
    // SAFETY: `ReadOnly` releases nothing.
    let mut ring = unsafe { Consumer::new(ReadOnly(memory)) };
    let (start, mut bytes) = (ring.position(), Vec::new());
    // The contents of a ring lie in at most two spans.
    for _ in 0..2 {
        let before = bytes.len();
        bytes.extend_from_slice(ring.read());
        ring.release(bytes.len() - before);
    }
    // The producer may have written over whatever someone else has drained meanwhile.
    std::sync::atomic::fence(Ordering::Acquire);
    let tail = memory.load(Counter::Tail, Ordering::Acquire);
    bytes.drain(..bytes.len().min(tail.wrapping_sub(start) as usize));
    (tail, bytes)
}

/// A ring whose counters cannot be moved.
struct ReadOnly(Memory<'static>);

#[allow(unsafe_code)]
// SAFETY: it is the inner storage, less the stores.
unsafe impl Storage for ReadOnly {
    fn capacity(&self) -> u32 {
        self.0.capacity()
    }

    fn load(&self, counter: Counter, order: Ordering) -> u32 {
        self.0.load(counter, order)
    }

    fn store(&self, _: Counter, _: u32, _: Ordering) {}

    fn bytes(&self, offset: u32, len: u32, write: bool) -> *mut u8 {
        self.0.bytes(offset, len, write)
    }
}
