//! The devices of this machine.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use gputape_ioctl::Request;
use gputape_runtime::sys::Errno;
use gputape_tape::text;

use crate::driver::{self, Ask};
use crate::gpu::Gpu;
use crate::uapi::*;

/// One open file of a device.
pub struct Node {
    file: File,
    pub path: PathBuf,
    pub gpu: Gpu,
    /// Whether one of the recorded files has been given the default context.
    pub is_default_taken: Cell<bool>,
    /// Whether it has put objects where it was asked to so far.
    pub can_pin: Cell<bool>,
}

impl Ask for Node {
    fn fd(&self) -> i32 {
        self.file.as_raw_fd()
    }

    unsafe fn ask_once<T>(&self, request: Request, argument: &mut T) -> Result<(), Errno> {
        // SAFETY: the caller's promise.
        match unsafe { libc::ioctl(self.fd(), request.0 as _, std::ptr::from_mut(argument)) } {
            -1 => Err(Errno::get()),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.path.display(), self.gpu)
    }
}

impl Node {
    /// The size of a context's address space.
    pub fn address_space(&self, ctx_id: u32) -> Option<u64> {
        self.context_param(ctx_id, context_param::GTT_SIZE).ok()
    }

    /// A parameter whose value is a number.
    pub fn context_param(&self, ctx_id: u32, param: u64) -> Result<u64, Errno> {
        let argument = ContextParam { ctx_id, param, size: 0, value: 0 };
        // SAFETY: with a size of 0, the value is no pointer.
        Ok(unsafe { self.ask_with_pointers(Id::I915_GEM_CONTEXT_GETPARAM, argument) }?.value)
    }
}

pub fn cause(errno: Errno) -> String {
    text::cause(&std::io::Error::from_raw_os_error(errno.0))
}

#[derive(Debug, thiserror::Error)]
pub enum NoDevice {
    #[error("there is no i915 device here ({}); it needs an Intel GPU on that driver", listed(.0))]
    None(Vec<Unfit>),
    #[error("no i915 device is called {}; there is {}", text::quote(choice.as_bytes(), 100), names.join("; "))]
    NotCalled { choice: String, names: Vec<String> },
}

/// A device file that will not do.
#[derive(Debug)]
pub struct Unfit {
    path: String,
    why: Why,
}

#[derive(Debug, thiserror::Error)]
enum Why {
    #[error("{}", text::cause(.0))]
    Closed(std::io::Error),
    #[error("its driver is {}", text::quote(.0, 8))]
    Driver(Vec<u8>),
}

fn listed(unfit: &[Unfit]) -> String {
    let each = Vec::from_iter(unfit.iter().map(|Unfit { path, why }| format!("{path}: {why}")));
    if each.is_empty() { "nothing is in /dev/dri".into() } else { each.join("; ") }
}

/// Opens every i915 device, and says why each other one will not do.
pub fn all() -> (Vec<Node>, Vec<Unfit>) {
    let (mut nodes, mut others) = (Vec::new(), Vec::new());
    // A primary node can do the same, and is all that some machines offer.
    for (prefix, minors) in [("renderD", 128..192), ("card", 0..64)] {
        for path in minors.map(|minor| format!("/dev/dri/{prefix}{minor}")) {
            match open(&path) {
                Ok(node) => nodes.extend(node),
                Err(why) => others.push(Unfit { path, why }),
            }
        }
        if !nodes.is_empty() {
            break;
        }
    }
    (nodes, others)
}

fn open(path: &str) -> Result<Option<Node>, Why> {
    let file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(Why::Closed)?,
    };
    let (is_default_taken, can_pin) = (false.into(), true.into());
    let mut node = Node { file, path: path.into(), gpu: Gpu(0), is_default_taken, can_pin };
    let name = node.driver().unwrap_or_default();
    if name != driver::NAME {
        let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
        return Err(Why::Driver(name.into()));
    }
    node.gpu = Gpu(node.param(param::CHIPSET_ID).unwrap_or(0) as u16);
    node.can_pin.set(node.param(param::HAS_EXEC_SOFTPIN) > Some(0));
    Ok(Some(node))
}

/// The device that `choice` names, or else the one most like `recorded`.
pub fn choose(choice: Option<&str>, recorded: Option<Gpu>) -> Result<Node, NoDevice> {
    let (nodes, others) = all();
    if nodes.is_empty() {
        return Err(NoDevice::None(others));
    }
    let names: Vec<_> = nodes.iter().map(Node::to_string).collect();
    let is_chosen = |index: usize| {
        choice.is_none_or(|choice| match choice.parse::<usize>() {
            Ok(number) if number < names.len() => number == index,
            _ => names[index].to_lowercase().contains(&choice.to_lowercase()),
        })
    };
    let unlikeness = |gpu: Gpu| recorded.map(|it| (gpu.generation() != it.generation(), gpu != it));
    let chosen = nodes.into_iter().enumerate().filter(|(index, _)| is_chosen(*index));
    chosen
        .map(|(_, node)| node)
        .min_by_key(|node| unlikeness(node.gpu))
        .ok_or_else(|| NoDevice::NotCalled { choice: choice.unwrap_or_default().into(), names })
}
