//! Reads and replays the tape of any kernel driver. A backend supplies a [`Backend`].

pub mod footprint;
mod image;
mod ports;
pub mod recorded;
pub mod replay;
mod scene;
pub mod trim;

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gputape_core::schema::Kind;
use gputape_tape::{Builder, Call, Contents, Record, Shown};

pub use self::footprint::{Authors, Footprint};
pub use self::image::Image;
pub use self::ports::{Port, Ports};
use self::replay::{Player, Stop};
pub use self::scene::{File, Object, Scene, memory, words};

pub trait Backend: Sync {
    /// As in [`kinds::FILE`](crate::kinds::FILE), such as `kgsl`.
    fn name(&self) -> &'static str;
    /// As people write it, such as `KGSL`.
    fn title(&self) -> &'static str {
        self.name()
    }
    /// The schema of its own kinds.
    fn schema(&self) -> String;
    /// Whether a kind's id is one of its own.
    fn owns(&self, kind: u16) -> bool;
    /// Its devices on this machine.
    fn devices(&self) -> Vec<PathBuf>;
    /// How many submissions one of its calls made. One that failed made none.
    fn submissions(&self, call: &Call) -> u64;
    /// What it can import a file as, going by the first 4 KiB, after any gzip has been undone.
    fn recognise(&self, head: &[u8]) -> Option<Import>;
    fn reader(&self) -> Box<dyn Reader>;
    /// `device` is what `--device` says. The player opens nothing yet.
    fn player(&self, device: Option<&str>) -> Result<Box<dyn Player>, Stop>;
}

/// Why a file of another tool cannot be read. Each backend has its own types for that.
pub type FormatError = Box<dyn std::error::Error + Send + Sync>;

/// Another tool's format, which becomes a tape before any command reads it.
pub struct Import {
    /// Such as `a freedreno .rd file`.
    pub format: &'static str,
    /// The options of the recording that it stands for, such as `CALLS_ONLY`.
    pub options: u64,
    /// Returns remarks for the user. Damage after a good start is no error: it ends the tape with a
    /// [`builtin::UNRECORDED`](gputape_core::builtin::UNRECORDED) note.
    pub convert: fn(&mut dyn BufRead, &mut Builder) -> Result<Vec<String>, FormatError>,
}

/// Follows one backend's records, and the shared ones, for `dump` and `info`.
pub trait Reader {
    /// Takes more names of registers from the folder that `--registers` names, if it has a use for them.
    fn learn_registers(&mut self, _folder: &Path) -> Result<(), FormatError> {
        Ok(())
    }
    /// On a tape, a call's exit is known at its entry.
    fn enter(&mut self, call: &Rc<Call>, scene: &Scene, contents: Contents);
    fn exit(&mut self, call: &Rc<Call>, scene: &Scene, contents: Contents);
    /// `scene` has already taken the note in.
    fn note(&mut self, note: &Record, scene: &Scene, contents: Contents);
    /// Decodes the commands of the call that has just been entered, if it is a submission.
    fn disassemble(
        &mut self,
        call: &Call,
        scene: &Scene,
        contents: Contents,
        out: &mut dyn FnMut(Decoded),
    );
    /// The memory that the same call touches, if the backend can read that from its commands.
    fn footprint(
        &mut self,
        _call: &Call,
        _scene: &Scene,
        _contents: Contents,
    ) -> Option<Footprint> {
        None
    }
    /// The disassembly of one of a footprint's shaders.
    fn listing(&self, _code: &[u8]) -> String {
        String::new()
    }
    /// The recorded GPU, such as `Adreno 630`, once it is known.
    fn device(&self) -> Option<String>;
}

/// One line of a disassembly.
#[derive(Clone, Debug, Default)]
pub struct Decoded {
    /// 0 for a command buffer of the submission, and one more for each level of what it leads to.
    pub depth: usize,
    pub address: u64,
    /// Safe for a terminal, as `problem` is.
    pub name: String,
    pub fields: Vec<(std::borrow::Cow<'static, str>, Shown)>,
    /// What is wrong with it, if anything is.
    pub problem: Option<String>,
}

/// The backend that a call belongs to.
pub fn owner<'a>(backends: &[&'a dyn Backend], call: &Call) -> Option<&'a dyn Backend> {
    backends.iter().copied().find(|backend| backend.owns(call.entry.kind.id))
}

/// How many submissions a call made to any of the backends.
pub fn submissions(backends: &[&dyn Backend], call: &Call) -> u64 {
    owner(backends, call).map_or(0, |backend| backend.submissions(call))
}

/// Whether a call has an index in `dump`. A callback of the program's is recorded as a call, and has none.
pub fn is_counted(kind: &gputape_tape::Kind) -> bool {
    kind.name != "opencl.callback"
}

/// Whether a record is of this kind.
pub fn is(record: &Record, kind: &Kind) -> bool {
    record.kind.id == kind.id
}

/// What an ioctl or a shared call returned, or its `errno` negated. `None` if it never returned.
pub fn result(call: &Call) -> Option<i64> {
    call.exit().map(|exit| exit.word(0) as i64)
}

/// The argument in an ioctl's entry or exit, as the kernel reads it: cut, or filled up with zeros.
pub fn argument<T: zerocopy::FromBytes + zerocopy::IntoBytes>(
    record: &Record,
    contents: Contents,
) -> T {
    let is_exit = record.phase == gputape_core::record::Phase::Exit;
    let data = record.data(if is_exit { crate::kinds::EXIT_ARG } else { crate::kinds::ENTRY_ARG });
    let (mut value, bytes) =
        (T::new_zeroed(), contents.head(data, size_of::<T>()).unwrap_or_default());
    value.as_mut_bytes()[..bytes.len()].copy_from_slice(&bytes);
    value
}
