//! Puts a build's headers where the compiler finds them, whatever is on this machine's disk.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use gputape_core::content::Hash;
use zerocopy::IntoBytes;

use crate::model::{Code, Recipe};
use crate::source::{self, Include};

/// A recipe's source with each `#include` turned to one of its headers, and those headers.
pub(crate) struct Layout {
    pub source: Vec<u8>,
    /// A name for the folder that they go in.
    pub folder: String,
    /// By a relative path that has no `..` in it.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

/// Writes a recipe's headers under `scratch`. Returns the source of its [`Layout`], if it has any
/// headers, and the options that find them.
pub(super) fn write(scratch: &Path, recipe: &Recipe) -> Result<(Option<Vec<u8>>, Vec<u8>), String> {
    let Some(Layout { source, folder, files }) = layout(recipe) else {
        return Ok((None, recipe.options.clone()));
    };
    let folder = scratch.join(folder);
    let write = |(path, text): (&PathBuf, &Vec<u8>)| {
        let path = folder.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text))
    };
    files.iter().try_for_each(write).map_err(|error| {
        format!("its headers cannot be written to {}: {error}", scratch.display())
    })?;
    Ok((
        Some(source),
        [&include_option(folder.as_os_str().as_bytes())[..], &recipe.options].concat(),
    ))
}

/// `-I folder`, and a space.
pub(crate) fn include_option(folder: &[u8]) -> Vec<u8> {
    let quote: &[u8] = if folder.contains(&b' ') { b"\"" } else { b"" };
    [b"-I ", quote, folder, quote, b" "].concat()
}

pub(crate) fn layout(recipe: &Recipe) -> Option<Layout> {
    let source::Includes { files, edges } = &recipe.includes;
    let (Code::Source(text), false) = (&*recipe.code, files.is_empty()) else { return None };
    // Named after all that decides their contents, since a driver may cache by name.
    let mut all: Vec<_> =
        files.iter().flat_map(|file| [Hash::of(&file.path), Hash::of(&file.text)]).collect();
    all.extend(edges.iter().map(|edge| {
        Hash([
            edge.from.map_or(0, |from| from as u64 + 1) << 32 | u64::from(edge.line),
            edge.file as u64,
        ])
    }));
    let folder = format!("{:016x}", Hash::of(all.as_bytes()).0[0]);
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
    let headers = files
        .iter()
        .enumerate()
        .map(|(index, file)| (names[index].clone().into(), redirected(Some(index), &file.text)));
    let mut layout = Layout { source: redirected(None, text), folder, files: headers.collect() };
    for (file, name) in files.iter().zip(&names).filter(|_| needs_names) {
        alias(&mut layout.files, Path::new(OsStr::from_bytes(&file.path)), name);
    }
    Some(layout)
}

/// Lets the compiler find a header by each ending of its recorded path, where a name cannot be
/// rewritten. Of two headers with one ending, the first was the first to be found.
fn alias(files: &mut BTreeMap<PathBuf, Vec<u8>>, recorded: &Path, name: &str) {
    let is_plain = |part: &Component| matches!(part, Component::Normal(name) if name.len() < 256 && !name.as_bytes().iter().any(u8::is_ascii_control));
    let mut ending = PathBuf::new();
    for part in recorded.components().rev().take_while(is_plain).take(8) {
        ending = Path::new(&part).iter().chain(&ending).collect();
        if !files.keys().any(|other| other.starts_with(&ending) || ending.starts_with(other)) {
            files.insert(ending.clone(), format!("#include <{name}>\n").into());
        }
    }
}
