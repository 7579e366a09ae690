//! Each program's source, headers, options and binaries, as files.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gputape_tape::{MissingContents, Tape, text};

use crate::api::{Class, Op, Role};
use crate::model::{Call, Code, Event, Model, Object, Recipe};

/// Gives `write` each file, by a relative path that has no `..` in it. Returns the number of programs.
pub fn sources<E: From<MissingContents>>(
    tape: &Tape,
    mut write: impl FnMut(PathBuf, &[u8]) -> Result<(), E>,
) -> Result<usize, E> {
    let (mut model, contents) = (Model::new(&tape.schema), tape.contents());
    // The number of builds of each program so far.
    let mut builds = HashMap::<u64, u32>::new();
    for step in tape.timeline() {
        // At the entry, so that a build which crashed the program is there too.
        let Some(Event::Enter(call)) = model.step(step, contents) else { continue };
        let mut files = Files::new();
        let object = call.created().iter().find(|object| object.class == Class::Program);
        let Some(object) = object.or(call.first(Class::Program)) else { continue };
        let Some(program) = object.program() else { continue };
        let mut folder = PathBuf::from(format!("program-{}", object.name.id));
        if object.made_by == Some(call.index) {
            for (index, param) in call.signature.params.iter().enumerate() {
                if matches!(param.role, Role::Strings(..) | Role::Blob(_)) {
                    contents.read(call.data(index))?;
                }
            }
            builds.insert(object.serial, 0);
            code(&call, &program.recipe.borrow(), &mut files);
        } else if let Some(recipe) = (call.signature.op == Op::Build && call.reached_compiler())
            .then(|| call.recipe(contents))
            .flatten()
        {
            let count = builds.entry(object.serial).or_default();
            *count += 1;
            if *count > 1 {
                folder.push(format!("build-{count}"));
            }
            build(&recipe, &mut files);
        }
        binaries(&call.binaries(contents), &mut files);
        files.iter().try_for_each(|(path, bytes)| write(folder.join(path), bytes))?;
    }
    Ok(builds.len())
}

type Files = BTreeMap<PathBuf, Vec<u8>>;

fn binaries(binaries: &[Vec<u8>], files: &mut Files) {
    let named = binaries
        .iter()
        .enumerate()
        .map(|(index, binary)| (format!("binary-{index}.bin").into(), binary.clone()));
    files.extend(named.filter(|(_, binary)| !binary.is_empty()));
}

fn code(call: &Call, recipe: &Recipe, files: &mut Files) {
    let (name, bytes) = match &*recipe.code {
        Code::Source(text) => ("source.cl", text.strip_suffix(b"\0").unwrap_or(text).to_vec()),
        Code::Il(il) => ("il.spv", il.clone()),
        Code::BuiltIn(names) => ("built-in.txt", names.clone()),
        Code::Binaries(all, _) => return binaries(all, files),
        Code::Linked(_) => {
            build(recipe, files);
            let line = |part: &std::rc::Rc<Object>| {
                (part.class == Class::Program).then(|| format!("program-{}\n", part.name.id))
            };
            (
                "linked-from.txt",
                call.all_objects().filter_map(line).collect::<String>().into_bytes(),
            )
        }
    };
    files.insert(name.into(), bytes);
}

fn build(recipe: &Recipe, files: &mut Files) {
    files.insert("options.txt".into(), recipe.options.clone());
    let mut index = String::new();
    let folders = include_folders(&recipe.options);
    for header in recipe.includes.files.iter().chain(&recipe.headers) {
        // Where it was under an include folder, so that `-I include` finds it again.
        let within =
            folders.iter().find_map(|folder| header.path.strip_prefix(*folder)?.strip_prefix(b"/"));
        let mut path = PathBuf::from("include");
        path.extend(
            within.unwrap_or(&header.path).split(|&byte| byte == b'/').filter_map(file_name),
        );
        let clashes = |path: &PathBuf| {
            files.iter().any(|(other, text)| {
                if other == path {
                    *text != header.text
                } else {
                    other.starts_with(path) || path.starts_with(other)
                }
            })
        };
        if path.components().count() == 1 || clashes(&path) {
            path = format!("include/gputape-header-{}.h", files.len()).into();
        }
        if files.insert(path.clone(), header.text.clone()).is_none() {
            index += &format!("{}\t{}\n", text::path(&path), text::escape(&header.path));
        }
    }
    if !index.is_empty() {
        files.insert("headers.txt".into(), index.into_bytes());
    }
}

/// The `-I` folders that have no space in them.
fn include_folders(options: &[u8]) -> Vec<&[u8]> {
    let mut words = options.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let mut folders = Vec::new();
    while let Some(word) = words.next() {
        folders.extend(if word == b"-I" { words.next() } else { word.strip_prefix(b"-I") });
    }
    folders.into_iter().map(|folder| folder.strip_suffix(b"/").unwrap_or(folder)).collect()
}

/// One part of a path from a tape, as a name that stays where it is put.
fn file_name(part: &[u8]) -> Option<PathBuf> {
    let safe = |&byte: &u8| if byte.is_ascii_control() { b'_' } else { byte };
    let name: Vec<u8> = part.iter().take(200).map(safe).collect();
    (!matches!(&name[..], b"" | b"." | b"..")).then(|| OsStr::from_bytes(&name).into())
}
