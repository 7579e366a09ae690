//! Keeps a run that came to nothing from replacing the good tape of an earlier one.

use std::path::Path;

use gputape_host::info::{Reached, reached};
use gputape_tape::{Tape, text};

use crate::output::{self, Destination};
use crate::terminal;

/// Why the finished recording in `parts` is worth less than the tape in `old`, if it is.
fn shortfall(parts: &Path, old: &Path) -> Option<&'static str> {
    // A long run with no launch takes long to read through.
    old.try_exists().ok().filter(|&exists| exists)?;
    let new = Tape::open(parts).ok();
    let is_cut = new.as_ref().is_none_or(|new| new.facts.cut.is_some());
    let new = new.as_ref().map_or(Reached::Nothing, reached);
    if new == Reached::Launches && !is_cut {
        return None;
    }
    let old = match gputape_host::open(old) {
        Ok(old) => reached(&old),
        // A later release may have written it.
        Err(_) if output::is_tape(old) => Reached::Launches,
        Err(_) => return None,
    };
    match new {
        _ if is_cut => (old != Reached::Nothing).then_some("was cut short"),
        Reached::Nothing => (old > new).then_some("found no device"),
        _ => (old > new).then_some("launched nothing"),
    }
}

/// Where the finished recording in `parts` goes: to `wanted`, or beside it under a name that is free.
pub fn choose(wanted: Destination, parts: &Path) -> Destination {
    let Some((file, why)) = wanted.file.as_ref().and_then(|it| Some((it, shortfall(parts, it)?)))
    else {
        return wanted;
    };
    let aside = output::unused_name(|number| {
        let mut extension = std::ffi::OsString::from(format!("new{number}"));
        extension.extend(file.extension().into_iter().flat_map(|own| [".".as_ref(), own]));
        file.with_extension(extension)
    });
    let is_linked = wanted.name.is_symlink();
    let beside = wanted.name.with_file_name(aside.file_name().unwrap_or_default());
    let name = if is_linked { aside.clone() } else { beside };
    terminal::warn(format_args!(
        "{} is left as it was, because this run {why}; its tape is {}",
        text::path(&wanted.name),
        text::path(&name)
    ));
    Destination { name, file: Some(aside) }
}
