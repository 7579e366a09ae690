//! Puts the files that a build includes on the tape, because they may be gone by replay time.

use alloc::ffi::CString;
use alloc::vec::Vec;

use gputape_runtime::sys;
use zerocopy::IntoBytes;

use super::call::Call;
use crate::api::Id;
use crate::api::ask::{self, Question};
use crate::api::info::{CL_DEVICE_EXTENSIONS, CL_PROGRAM_DEVICES, CL_PROGRAM_SOURCE};
use crate::api::schema::{HEADER, INCLUDES};
use crate::source::{self, File};

pub(super) fn capture(call: &Call) {
    let program = call.args[0];
    // The loader is about to follow the same handle.
    if call.signature.id == Id::clLinkProgram || call.peek(program, 8).is_none() {
        return;
    }
    let source_of = |program| {
        // SAFETY: the handle is the call's first argument, or dispatches as that does.
        unsafe { Question::new(&call.api, Id::clGetProgramInfo, program) }.text(CL_PROGRAM_SOURCE)
    };
    let Some(text) = source_of(program) else { return };
    let options = call
        .signature
        .index("options")
        .and_then(|index| call.input(index).ok())
        .unwrap_or_default();

    let mut embedded = Vec::new();
    if let Some(headers) = call.signature.index("input_headers") {
        for (header, name) in call.list(headers).zip(call.strings(headers + 1).unwrap_or_default())
        {
            let text = call.is_object(header).then(|| source_of(header)).flatten();
            embedded.extend(text.map(|text| File { path: name.into(), text }));
        }
    }
    let mut read = |path: &[u8]| sys::read_file(&CString::new(path).ok()?);
    let includes = source::find_includes(
        &text,
        &[&device_macros(call)[..], options].concat(),
        &embedded,
        &mut read,
    );
    if includes.files.is_empty() {
        return;
    }
    let thread = call.thread;
    for file in &includes.files {
        thread.note(
            HEADER.id,
            &[program.into(), thread.store(&file.path).into(), thread.store(&file.text).into()],
        );
    }
    let edge = |edge: &source::Include| {
        [edge.from.map_or(0, |from| from as u32 + 1), edge.line, edge.file as u32]
    };
    let edges: Vec<_> = includes.edges.iter().map(edge).collect();
    thread.note(INCLUDES.id, &[program.into(), thread.store(edges.as_bytes()).into()]);
}

/// The macros of the program's first device that a source may choose its headers by, as options.
fn device_macros(call: &Call) -> Vec<u8> {
    // SAFETY: the driver has just answered for the program, and names the device itself.
    let extensions = unsafe {
        let devices = Question::new(&call.api, Id::clGetProgramInfo, call.args[0])
            .bytes(CL_PROGRAM_DEVICES)
            .unwrap_or_default();
        ask::words(&devices).next().and_then(|device| {
            Question::new(&call.api, Id::clGetDeviceInfo, device).text(CL_DEVICE_EXTENSIONS)
        })
    };
    let extensions = extensions.unwrap_or_default();
    let names = extensions.split(u8::is_ascii_whitespace).filter(|name| !name.is_empty());
    names.flat_map(|name| [b"-D", name, b" "].concat()).collect()
}
