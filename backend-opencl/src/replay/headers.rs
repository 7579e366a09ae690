//! Puts a build's headers where the compiler finds them, whatever is on this machine's disk.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use gputape_core::content::Hash;
use zerocopy::IntoBytes;

use super::pass::Stop;
use crate::model::{Code, Recipe};
use crate::source::{self, Include};

/// Writes a recipe's headers under `scratch`. Returns its source with each `#include` turned to one
/// of those, if it has any, and the options that find them.
pub(super) fn write(scratch: &Path, recipe: &Recipe) -> Result<(Option<Vec<u8>>, Vec<u8>), Stop> {
    let source::Includes { files, edges } = &recipe.includes;
    let (Code::Source(text), false) = (&*recipe.code, files.is_empty()) else {
        return Ok((None, recipe.options.clone()));
    };
    // Named after all that decides their contents, since a driver may cache by name.
    let mut all: Vec<_> =
        files.iter().flat_map(|file| [Hash::of(&file.path), Hash::of(&file.text)]).collect();
    all.extend(edges.iter().map(|edge| {
        Hash([
            edge.from.map_or(0, |from| from as u64 + 1) << 32 | u64::from(edge.line),
            edge.file as u64,
        ])
    }));
    let folder = scratch.join(format!("{:016x}", Hash::of(all.as_bytes()).0[0]));
    let names: Vec<_> = (0..files.len()).map(|index| format!("gputape-header-{index}.h")).collect();

    let is_ambiguous = |edge: &Include| {
        edges
            .iter()
            .any(|other| (other.from, other.line) == (edge.from, edge.line) && other != edge)
    };
    let redirected = |from, text: &[u8]| {
        let own = edges.iter().filter(|edge| edge.from == from && !is_ambiguous(edge));
        source::redirect_includes(
            text,
            &own.map(|edge| (edge.line, names[edge.file].as_str())).collect::<Vec<_>>(),
        )
    };
    let asks = |text: &[u8]| text.windows(13).any(|window| window == b"__has_include");
    let needs_names =
        edges.iter().any(is_ambiguous) || asks(text) || files.iter().any(|file| asks(&file.text));
    let write_all = || {
        fs::create_dir_all(&folder)?;
        for (index, file) in files.iter().enumerate() {
            fs::write(folder.join(&names[index]), redirected(Some(index), &file.text))?;
            if needs_names {
                alias(&folder, Path::new(OsStr::from_bytes(&file.path)), &names[index]);
            }
        }
        io::Result::Ok(())
    };
    write_all().map_err(|error| {
        Stop::Cannot(format!("its headers cannot be written to {}: {error}", scratch.display()))
    })?;
    let folder = folder.as_os_str().as_bytes();
    let quote: &[u8] = if folder.contains(&b' ') { b"\"" } else { b"" };
    Ok((
        Some(redirected(None, text)),
        [b"-I ", quote, folder, quote, b" ", &recipe.options].concat(),
    ))
}

/// Lets the compiler find a header by each ending of its recorded path, where a name cannot be
/// rewritten. Of two headers with one ending, the first was the first to be found.
fn alias(folder: &Path, recorded: &Path, name: &str) {
    let mut ending = PathBuf::new();
    for part in
        recorded.components().rev().take_while(|part| matches!(part, Component::Normal(_))).take(8)
    {
        ending = Path::new(&part).iter().chain(&ending).collect();
        let path = folder.join(&ending);
        if !path.exists() && path.parent().is_some_and(|parent| fs::create_dir_all(parent).is_ok())
        {
            // Without it the build fails, and says which name it lacks.
            let _ = fs::write(path, format!("#include <{name}>\n"));
        }
    }
}
