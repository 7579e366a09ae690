//! Asks the driver for what a reader will need and the program did not ask for.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gputape_core::content::Hash;
use gputape_runtime::{Keep, Source};

use super::call::Call;
use super::{reach, shadow};
use crate::api::ask::{self, Answers, Question};
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::names::*;
use crate::api::schema::DESCRIPTION;
use crate::api::{Class, Id, Returns, Role};

/// Set once the program has met a platform of OpenCL 1.1 or earlier, whose dispatch table ends
/// before `clGetKernelArgInfo`.
static OLD_PLATFORM: AtomicBool = AtomicBool::new(false);

fn note(call: &Call, class: Class, object: u64, answers: &Answers) {
    let values =
        [class.name().as_bytes().into(), object.into(), call.thread.store(&answers.0).into()];
    call.thread.note(DESCRIPTION.id, &values);
}

fn is_new(handle: u64) -> bool {
    shadow::with(|shadow| shadow.described.insert(handle))
}

/// The objects that a call wrote to its output array.
fn listed<'a>(call: &Call<'a>) -> impl Iterator<Item = u64> + use<'a> {
    let index =
        call.signature.params.iter().position(|param| matches!(param.role, Role::OutObjects(..)));
    ask::words(index.and_then(|index| call.outputs(index)).unwrap_or_default())
}

fn platforms(call: &Call) {
    // No object has the handle 0, so it stands for the list of platforms.
    let all = if is_new(0) || call.signature.id == Id::clGetPlatformIDs && call.args[1] != 0 {
        // SAFETY: no platform is passed.
        unsafe { ask::enumerate(&call.api, None) }
    } else {
        Vec::new()
    };
    for platform in all.into_iter().filter(|&platform| is_new(platform)) {
        let mut answers = Answers::default();
        // SAFETY: the loader has just listed the platform.
        unsafe { ask::describe_platform(&call.api, platform, &mut answers) };
        note(call, Class::Platform, platform, &answers);
    }
}

fn device(call: &Call, device: u64) -> Answers {
    // SAFETY: callers pass devices that the driver has just listed.
    unsafe { ask::describe_device(&call.api, device) }
}

pub(super) fn enumerated(call: &Call) {
    platforms(call);
    for handle in
        listed(call).filter(|&handle| call.signature.id == Id::clGetDeviceIDs && is_new(handle))
    {
        note(call, Class::Device, handle, &device(call, handle));
    }
}

pub(super) fn sub_devices(call: &Call) {
    for handle in listed(call) {
        is_new(handle);
        note(call, Class::Device, handle, &device(call, handle));
    }
}

pub(super) fn context(call: &mut Call) {
    platforms(call);
    // SAFETY: the context has just been made.
    let devices = unsafe { Question::new(&call.api, Id::clGetContextInfo, call.result) }
        .bytes(CL_CONTEXT_DEVICES);
    let devices = devices.unwrap_or_default();
    for handle in ask::words(&devices) {
        let answers = device(call, handle);
        shadow::ZERO_COPY.fetch_or(answers.is_zero_copy(), Relaxed);
        OLD_PLATFORM.fetch_or(answers.version(CL_PLATFORM_VERSION) < 12, Relaxed);
        if is_new(handle) {
            note(call, Class::Device, handle, &answers);
        }
    }
    let mut details = Answers::default();
    details.push(CL_CONTEXT_DEVICES, &devices);
    call.details = details.0;
}

pub(super) fn kernels(call: &Call) {
    let single = (call.signature.returns == Returns::New(Class::Kernel)).then_some(call.result);
    for kernel in single.into_iter().chain(listed(call)) {
        reach::forget(kernel);
        if call.signature.id == Id::clCloneKernel {
            reach::copy(call.args[0], kernel);
        } else {
            note(call, Class::Kernel, kernel, &Answers(describe_kernel(call, kernel).to_vec()));
        }
    }
}

/// OpenCV makes a kernel for each launch, and asking about its parameters takes longer than the launch.
fn describe_kernel(call: &Call, kernel: u64) -> Arc<[u8]> {
    let name = (call.signature.id == Id::clCreateKernel).then(|| call.input(1).ok()).flatten();
    let key = name.map(|name| Hash::of(name).0[0] ^ call.args[0]);
    if let Some(known) =
        key.and_then(|key| shadow::with(|shadow| shadow.kernels.get(&key).cloned()))
    {
        return known;
    }
    // SAFETY: the kernel has just been made.
    let answers = unsafe { ask::describe_kernel(&call.api, kernel, !OLD_PLATFORM.load(Relaxed)) };
    let answers = Arc::<[u8]>::from(answers.0);
    shadow::with(|shadow| shadow.kernels.extend(key.map(|key| (key, answers.clone()))));
    answers
}

/// A program has been built again, or may have an old one's handle.
pub(super) fn forget_kernels() {
    drop(shadow::with(|shadow| core::mem::take(&mut shadow.kernels)));
}

/// Keeps the log of each device for which a build failed.
pub(super) fn build(call: &mut Call) {
    forget_kernels();
    let program = if call.signature.id == Id::clLinkProgram { call.result } else { call.args[0] };
    let failed = matches!(
        call.status,
        CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE
    );
    if !failed || program == 0 {
        return;
    }
    let mut details = Answers::default();
    // SAFETY: with these statuses the program is valid, and so are the devices that it lists.
    unsafe {
        let devices =
            Question::new(&call.api, Id::clGetProgramInfo, program).bytes(CL_PROGRAM_DEVICES);
        for device in ask::words(&devices.unwrap_or_default()) {
            Question::new(&call.api, Id::clGetProgramBuildInfo, program)
                .of(device)
                .collect(&[CL_PROGRAM_BUILD_LOG], &mut details);
        }
    }
    call.details = details.0;
}

/// The answer to `CL_PROGRAM_BINARIES` is behind pointers. This stores the binaries end to end, and
/// their sizes, so that a reader can recognise one when the program loads it again.
#[inline]
pub(super) fn binaries(call: &mut Call) {
    if call.signature.id != Id::clGetProgramInfo
        || call.with_role(Role::Info) != u64::from(CL_PROGRAM_BINARIES)
    {
        return;
    }
    let Some(pointers) = call.outputs(3) else { return };
    // SAFETY: the driver has just answered for the program.
    let sizes = unsafe { Question::new(&call.api, Id::clGetProgramInfo, call.args[0]) }
        .bytes(CL_PROGRAM_BINARY_SIZES);
    let sizes = sizes.unwrap_or_default();
    let binary =
        |(pointer, size)| call.peek(pointer, size).filter(|_| pointer != 0).unwrap_or_default();
    let binaries: Vec<_> = ask::words(pointers).zip(ask::words(&sizes)).map(binary).collect();
    let sizes: Vec<u8> =
        binaries.iter().flat_map(|binary| (binary.len() as u64).to_le_bytes()).collect();
    let mut details = Answers::default();
    details.push(CL_PROGRAM_BINARY_SIZES, &sizes);
    call.answer = Some(call.thread.contents(Source::Steady(&binaries.concat()), Keep::Bytes));
    call.details = details.0;
}
