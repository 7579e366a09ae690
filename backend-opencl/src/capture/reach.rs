//! Which memory a command can reach, through its own arguments or a kernel's.
//!
//! That matters only while the program has [views](super::views). Arguments set at other times go
//! into a small table that needs no lock, for the program that maps a buffer after setting it.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::call::Call;
use super::shadow::{self, Shadow};
use crate::api::info::*;
use crate::api::{Class, Op, Role, ask};

/// A word that may be a memory object or an SVM pointer.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub word: u64,
    pub writes: bool,
}

/// The word of a kernel that may follow pointers into any allocation.
pub(super) const ANY_ALLOCATION: u64 = u64::MAX;

/// Keys from here on are for `clSetKernelExecInfo` and command buffers, not arguments.
const LASTING: u32 = 1 << 31;

const RECENT_ARGS: u64 = 64;

/// Pairs of a tag and an 8-byte argument. A collision forgets the older one.
static RECENT: [[AtomicU64; 2]; 8192] = [const { [const { AtomicU64::new(0) }; 2] }; 8192];

#[inline]
fn recent(kernel: u64, index: u64) -> (&'static [AtomicU64; 2], u64) {
    let place = (kernel.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) + index;
    (&RECENT[place as usize % RECENT.len()], kernel ^ index.rotate_right(16))
}

fn recent_arg(kernel: u64, index: u64) -> Option<u64> {
    let (slot, tag) = recent(kernel, index);
    (slot[0].load(Relaxed) == tag).then(|| slot[1].load(Relaxed))
}

#[inline]
pub(super) fn remember(kernel: u64, index: u64, word: u64) {
    let (slot, tag) = recent(kernel, index);
    slot[0].store(tag, Relaxed);
    slot[1].store(word, Relaxed);
}

/// Takes in a kernel argument, or a kernel's `clSetKernelExecInfo`.
#[inline]
pub(super) fn set(call: &Call) {
    let (kernel, index) = (call.args[0], call.args[1]);
    let pointer = call.args[2].to_le_bytes();
    let value = match call.signature.op {
        Op::SetArg if call.args[2] != 8 && !shadow::has_views() => return,
        Op::SetArgPointer => &pointer[..],
        _ => call.input(3).unwrap_or_default(),
    };
    if call.signature.op != Op::ExecInfo {
        remember(kernel, index, ask::words(value).next().unwrap_or(0));
    }
    if call.signature.op != Op::SetArg || shadow::has_views() {
        track(call, value);
    }
}

#[inline(never)]
fn track(call: &Call, value: &[u8]) {
    let (kernel, mut index) = (call.args[0], call.args[1] as u32);
    let mut words: Vec<_> = ask::words(value).collect();
    let mut is_system_memory = false;
    if call.signature.op == Op::ExecInfo {
        if matches!(
            index,
            CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL
                ..=CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL
        ) {
            words.extend((ask::number(value) != 0).then_some(ANY_ALLOCATION));
        }
        index |= LASTING;
    }
    shadow::with(|shadow| {
        is_system_memory = call.signature.op == Op::SetArgPointer
            && words[0] != 0
            && shadow.allocation(words[0]).is_none();
        if index >= LASTING || !shadow.views.is_empty() {
            shadow.reach.insert(
                (kernel, index),
                words.iter().map(|&word| Reach { word, writes: true }).collect(),
            );
        }
    });
    if is_system_memory {
        super::unreplayable(
            call.thread,
            "a kernel argument that points to ordinary memory (fine-grained system SVM)",
        );
    }
}

/// With no views left, arguments are no longer tracked, so what is known of them would go stale.
pub(super) fn stop_tracking(shadow: &mut Shadow) {
    shadow.reach.retain(|&(_, index), _| index >= LASTING);
}

/// Starts afresh for a new kernel or command buffer, whose handle may be an old one's.
pub(super) fn forget(object: u64) {
    for index in (0..RECENT_ARGS).filter(|&index| recent_arg(object, index).is_some()) {
        remember(object, index, 0);
    }
    shadow::with(|shadow| {
        let own = shadow.reach.range((object, 0)..=(object, u32::MAX));
        let keys: Vec<_> = own.map(|(key, _)| *key).collect();
        keys.iter().for_each(|key| drop(shadow.reach.remove(key)));
    });
}

/// Gives a cloned kernel the arguments of its original.
pub(super) fn copy(from: u64, to: u64) {
    (0..RECENT_ARGS).for_each(|index| {
        recent_arg(from, index).into_iter().for_each(|word| remember(to, index, word))
    });
    shadow::with(|shadow| {
        let args: Vec<_> = shadow
            .reach
            .range((from, 0)..=(from, u32::MAX))
            .map(|(key, reach)| ((to, key.1), reach.clone()))
            .collect();
        shadow.reach.extend(args);
    });
}

/// Adds a command's reach to the command buffer that will run it.
pub(super) fn defer(call: &Call) {
    let mut reach = direct(call);
    let unknown = shadow::with(|shadow| {
        if call.signature.op == Op::Launch {
            reach = of(call, shadow);
        }
        shadow.reach.get_or_default((call.args[0], LASTING)).append(&mut reach);
        let mut args = call.signature.params.iter().zip(call.args);
        args.any(|(param, &arg)| {
            matches!(param.role, Role::Svm | Role::SvmTarget) && shadow.allocation(arg).is_none()
        })
    });
    if unknown {
        super::unreplayable(call.thread, "a copy to or from ordinary memory in a command buffer");
    }
}

/// Lets a command buffer write to whatever these words name, in place of those with the same key.
pub(super) fn update(buffer: u64, key: u32, words: &[u64]) {
    shadow::with(|shadow| {
        let reach = words.iter().map(|&word| Reach { word, writes: true });
        shadow.reach.insert((buffer, LASTING | key), reach.collect());
    });
}

fn direct(call: &Call) -> Vec<Reach> {
    let mut reach = Vec::new();
    for (index, (param, &word)) in call.signature.params.iter().zip(call.args).enumerate() {
        match param.role {
            Role::Object(Class::Mem) | Role::Svm => reach.push(Reach { word, writes: false }),
            Role::Target | Role::SvmTarget => reach.push(Reach { word, writes: true }),
            Role::Objects(Class::Mem, _) => {
                reach.extend(
                    call.list(index)
                        .map(|word| Reach { word, writes: call.signature.op == Op::Native }),
                );
            }
            _ => {}
        }
    }
    reach
}

/// Everything that a command can reach, short of following pointers.
pub(super) fn of(call: &Call, shadow: &Shadow) -> Vec<Reach> {
    let owner = match call.signature.op {
        Op::Launch => Class::Kernel,
        Op::Commands => Class::CommandBuffer,
        _ => return direct(call),
    };
    let object = crate::api::geometry::Arguments::with_role(call, Role::Object(owner));
    let tracked = shadow
        .reach
        .range((object, 0)..=(object, u32::MAX))
        .flat_map(|(_, reach)| reach.iter().copied());
    let earlier = (0..RECENT_ARGS).filter_map(|index| {
        let word = recent_arg(object, index)
            .filter(|_| !shadow.reach.contains_key(&(object, index as u32)))?;
        Some(Reach { word, writes: true })
    });
    tracked.chain(earlier).collect()
}
