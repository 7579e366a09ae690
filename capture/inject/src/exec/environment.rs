//! Gives a child the variables that keep it in the recording, whatever its parent gave it.
//!
//! The library goes first in `LD_PRELOAD`, because a launcher such as Oclgrind's puts a whole driver there.

use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;

use gputape_runtime::shared::{self, FOLDER_VARIABLE, PARTS_VARIABLE};
use gputape_runtime::sys::{self, Mapping};
use gputape_runtime::{linker, missed};
use spin::Once;

use super::Strings;
use crate::caches;

const PRELOAD: &CStr = c"LD_PRELOAD";
const LAYERS: &CStr = c"OPENCL_LAYERS";
const ASAN: &CStr = c"ASAN_OPTIONS";
/// AddressSanitizer refuses to start behind another library without this.
const ANY_ORDER: &[u8] = b"verify_asan_link_order=0";

/// Every variable that [`amend`] may change.
pub const NAMES: [&CStr; 7] = {
    let [(new, _), (old, _)] = caches::TINYGRAD;
    [PRELOAD, LAYERS, ASAN, PARTS_VARIABLE, FOLDER_VARIABLE, new, old]
};

/// What this process hands on.
#[derive(Default)]
struct Inheritance {
    /// This library's path as it was loaded, and a path that holds in any working directory.
    loaded_as: &'static [u8],
    library: CString,
    recording: Option<Recording>,
}

struct Recording {
    /// The variable that led this process to it, and the value that it had, which may be relative.
    variable: &'static CStr,
    value: Vec<u8>,
    folder: CString,
    control: CString,
}

fn inheritance() -> &'static Inheritance {
    static INHERITANCE: Once<Inheritance> = Once::new();
    INHERITANCE.call_once(|| {
        crate::attach();
        let Some(path) = linker::library_of(prepare as *const () as usize) else {
            return Inheritance::default();
        };
        let loaded_as = path.to_bytes();
        let is_relative = loaded_as.contains(&b'/') && !loaded_as.starts_with(b"/");
        let library = is_relative.then(|| sys::real_path(path).ok()).flatten();
        let recording = gputape_runtime::folder().and_then(|folder| {
            let (variable, value) = [PARTS_VARIABLE, FOLDER_VARIABLE]
                .into_iter()
                .find_map(|name| Some((name, sys::variable(name)?.to_bytes().into())))?;
            let control = folder.path(shared::CONTROL);
            let own = &control.to_bytes()[..control.count_bytes() - shared::CONTROL.len() - 1];
            Some(Recording { variable, value, folder: CString::new(own).ok()?, control })
        });
        Inheritance { loaded_as, library: library.unwrap_or(path.into()), recording }
    })
}

pub fn prepare() {
    inheritance();
}

fn can_access(path: &CStr, mode: libc::c_int) -> bool {
    // SAFETY: the path ends with a zero.
    unsafe { libc::access(path.as_ptr(), mode) == 0 }
}

/// Whether a child could open the library. In a container, or as another user, it may not.
pub fn reaches_library() -> bool {
    let library = &inheritance().library;
    !library.is_empty() && (!library.to_bytes().contains(&b'/') || can_access(library, libc::R_OK))
}

/// The same for the recording.
pub fn reaches_recording() -> bool {
    inheritance().recording.as_ref().is_none_or(|it| can_access(&it.control, libc::W_OK))
}

/// # Safety
/// `list` is null, or each of its entries is a string, up to a null one.
pub unsafe fn strings<'a>(list: Strings) -> impl Iterator<Item = &'a CStr> + Clone {
    // SAFETY: the caller's promise.
    (0..).map_while(move |index| unsafe {
        list.as_ref().and_then(|_| list.add(index).read().as_ref()).map(|at| CStr::from_ptr(at))
    })
}

fn value_in<'a>(entry: &'a CStr, name: &CStr) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.to_bytes())?.strip_prefix(b"=")
}

/// Of two entries with one name, the dynamic linker heeds the last.
///
/// # Safety
/// As for [`strings`].
#[inline(never)]
pub unsafe fn value<'a>(environment: Strings, name: &CStr) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { strings(environment) }.filter_map(|entry| value_in(entry, name)).last()
}

/// A variable's new value: `first`, the entries of `rest`, and `last`, with colons between.
#[derive(Clone, Copy)]
struct Change<'a> {
    name: &'static CStr,
    first: &'a [u8],
    rest: &'a [u8],
    last: &'a [u8],
}

fn is_ours(path: &[u8]) -> bool {
    let Inheritance { loaded_as, library, .. } = inheritance();
    [loaded_as, library.to_bytes()].contains(&path)
        || path.windows(11).any(|part| part == b"libgputape-")
}

/// The entries of a list. Only `LD_PRELOAD` may have spaces between them.
fn entries<'a>(name: &CStr, list: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let takes_spaces = name == PRELOAD;
    list.split(move |&byte| byte == b':' || byte == b' ' && takes_spaces)
        .filter(|it| !it.is_empty())
}

/// # Safety
/// As for [`strings`].
unsafe fn changes<'a>(given: Strings, takes_library: bool) -> [Option<Change<'a>>; 4] {
    let Inheritance { loaded_as, library, recording } = inheritance();
    // SAFETY: the caller's promise.
    let old = |name| unsafe { value(given, name) }.unwrap_or_default();
    let change = |name, first, last| Change { name, first, rest: old(name), last };
    // A gputape that runs within the recording gives its own program another library.
    let listed = entries(PRELOAD, old(PRELOAD)).find(|path| is_ours(path));
    if !takes_library || recording.is_none() {
        return [
            listed.filter(|_| !takes_library).map(|_| change(PRELOAD, b"", b"")),
            None,
            None,
            None,
        ];
    }
    let library = listed.filter(|path| path != loaded_as).unwrap_or(library.to_bytes());
    let is_first = entries(PRELOAD, old(PRELOAD)).next() == Some(library);
    let recording = recording.as_ref();
    // ocl-icd cuts this variable short at its first colon, in the environment itself.
    let lacks_layer = recording.is_some_and(|it| it.variable == PARTS_VARIABLE)
        && !entries(LAYERS, old(LAYERS)).any(is_ours);
    let has_order = old(ASAN).windows(ANY_ORDER.len()).any(|part| part == ANY_ORDER);
    let folder = recording.filter(|it| {
        let value = old(it.variable);
        value.is_empty() || value == it.value && value != it.folder.to_bytes()
    });
    [
        (!is_first).then(|| change(PRELOAD, library, b"")),
        lacks_layer.then(|| change(LAYERS, b"", library)),
        (!has_order).then(|| change(ASAN, ANY_ORDER, b"")),
        folder.map(|it| Change { rest: b"", ..change(it.variable, it.folder.to_bytes(), b"") }),
    ]
}

impl Change<'_> {
    fn most_bytes(&self) -> usize {
        self.name.count_bytes() + self.first.len() + self.rest.len() + self.last.len() + 4
    }

    /// Writes its entry, which ends with a zero, unless the value is empty. Returns how long that is.
    fn write(&self, room: &mut [u8]) -> usize {
        let kept = entries(self.name, self.rest).filter(|it| self.name != PRELOAD || !is_ours(it));
        let mut len = 0;
        for part in [self.first].into_iter().chain(kept).chain([self.last]) {
            let before: [&[u8]; 2] =
                if len == 0 { [self.name.to_bytes(), b"="] } else { [b":", b""] };
            for bytes in before.into_iter().chain([part]).filter(|_| !part.is_empty()) {
                room[len..][..bytes.len()].copy_from_slice(bytes);
                len += bytes.len();
            }
        }
        room[len] = 0;
        len + usize::from(len != 0)
    }
}

/// Calls `run` with `given`, or with what a child needs in its place.
///
/// # Safety
/// `given` is null or an environment.
#[inline(never)]
pub unsafe fn amend<R>(
    given: Strings,
    takes_library: bool,
    run: &mut dyn FnMut(Strings) -> R,
) -> R {
    // SAFETY: the caller's promise.
    let (old, changes) = unsafe { (strings(given), changes(given, takes_library)) };
    let changes = || changes.iter().flatten();
    let is_dropped = |entry: &CStr| {
        changes().any(|change| value_in(entry, change.name).is_some())
            || caches::is_only_for_this_process(entry.to_bytes())
    };
    if changes().next().is_none() && !old.clone().any(is_dropped) {
        return run(given);
    }
    let pointers = old.clone().count() + changes().count() + 1;
    let words = pointers + changes().map(Change::most_bytes).sum::<usize>().div_ceil(8);
    // After a `vfork`, a mapping is left behind in the parent, so it is only for a vast environment.
    let (mut on_stack, mapping);
    let room = if words <= 1024 {
        on_stack = [0usize; 1024];
        &mut on_stack[..]
    } else {
        mapping = Mapping::anonymous(words * 8);
        let Ok(mapping) = &mapping else {
            missed::add(&[b"the calls of a child, for want of memory to start it with"]);
            return run(given);
        };
        // SAFETY: the mapping is that long, and ours.
        unsafe { core::slice::from_raw_parts_mut(mapping.start().cast().as_ptr(), words) }
    };
    let (list, text) = room.split_at_mut(pointers);
    // SAFETY: any word is also bytes.
    let mut text = unsafe { text.align_to_mut::<u8>() }.1;
    let made = changes().filter_map(|change| {
        let len = change.write(text);
        text.split_off_mut(..len).filter(|_| len != 0).map(|entry| entry.as_ptr() as usize)
    });
    let kept = old.filter(|entry| !is_dropped(entry)).map(|entry| entry.as_ptr() as usize);
    // The room starts as zeros, which end the list.
    list[..pointers - 1].iter_mut().zip(kept.chain(made)).for_each(|(to, entry)| *to = entry);
    run(list.as_ptr().cast())
}
