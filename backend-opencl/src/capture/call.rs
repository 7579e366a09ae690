//! Records one call, as far as its signature describes it.

use alloc::vec::Vec;
use core::cell::Cell;

use gputape_core::record::{Data, Value};
use gputape_runtime::{Keep, Running, Source, Thread};
use zerocopy::FromBytes;

use super::route::Route;
use super::{hooks, recordings};
use crate::api::geometry::Arguments;
use crate::api::names::*;
use crate::api::table::MAX_PARAMS;
use crate::api::{Arg, Id, Returns, Role, Signature, ask, schema};

/// No driver takes an argument or a list this long, so a longer one is a wrong size.
const MAX_ARRAY_BYTES: u64 = 16 << 20;

/// A call in progress.
pub(super) struct Call<'a> {
    pub thread: &'static Thread,
    pub signature: &'static Signature,
    /// Makes the recorder's own calls.
    pub api: Route,
    /// What the program passed.
    pub args: &'a [u64],
    /// What the driver gets.
    pub passed: [u64; MAX_PARAMS],
    pub ticket: u64,
    pub result: u64,
    pub status: i64,
    /// The values of the exit's [extras](crate::api::Op::extras).
    pub contents: Data<'static>,
    pub details: Vec<u8>,
    /// Replaces what the program's `param_value` holds, when that is only pointers.
    pub answer: Option<Data<'static>>,
    spare: &'a Spare,
}

/// Room for the outputs that the program did not ask for, and we need.
#[derive(Default)]
struct Spare {
    errcode: Cell<u64>,
    count: Cell<u64>,
    event: Cell<u64>,
}

/// Unless it `may_lock`, it records only the entry and the exit.
///
/// # Safety
/// `next` is the function that `signature` describes, and `args` are the program's arguments to it.
pub(super) unsafe fn record(
    thread: &'static Thread,
    signature: &'static Signature,
    api: Route,
    next: usize,
    args: &[u64],
    may_lock: bool,
) -> u64 {
    let errno = thread.errno();
    let before = errno.get();
    thread.running.set(Running::Recorder);
    let spare = Spare::default();
    let mut call = Call {
        thread,
        signature,
        api,
        args,
        passed: [0; MAX_PARAMS],
        ticket: 0,
        result: 0,
        status: CL_SUCCESS,
        contents: Data::Null,
        details: Vec::new(),
        answer: None,
        spare: &spare,
    };
    let mut work = may_lock.then(|| hooks::before(&call));
    call.write_entry();
    work.iter_mut().for_each(|work| hooks::prepare(&mut call, work));

    thread.running.set(Running::Driver);
    errno.set(before);
    let (real, passed) = match signature.id {
        Id::clEnqueueNDRangeKernel_recorded => {
            (Id::clEnqueueNDRangeKernel.signature(), &call.passed[1..])
        }
        _ => (signature, &call.passed[..]),
    };
    // SAFETY: these are the program's arguments, with valid stand-ins for a few.
    call.result = unsafe { (real.invoke)(next, passed) };
    let after = errno.get();
    thread.running.set(Running::Recorder);

    call.status = match (signature.returns, signature.find(Role::Errcode)) {
        (Returns::Status, _) => call.result as i64,
        (_, Some(errcode)) => call.output(errcode) as i32 as i64,
        (Returns::New(_), None) if call.result == 0 => CL_OUT_OF_RESOURCES,
        _ => CL_SUCCESS,
    };
    work.into_iter().for_each(|work| hooks::after(&mut call, work));
    call.write_exit();
    if may_lock {
        hooks::last(&mut call)
    } else {
        hooks::left_out(&call)
    }
    thread.running.set(Running::Program);
    errno.set(after);
    call.result
}

impl<'a> Call<'a> {
    pub fn succeeded(&self) -> bool {
        self.status == CL_SUCCESS
    }

    #[inline]
    pub fn peek(&self, address: u64, len: u64) -> Option<&'a [u8]> {
        // SAFETY: callers pass addresses from this call's arguments, and `'a` ends with the call.
        unsafe { self.thread.peek(address as usize, len as usize) }
    }

    fn peek_until_zero(&self, address: u64, size: usize, stride: usize) -> Option<&'a [u8]> {
        // SAFETY: as in `peek`.
        unsafe { self.thread.peek_until_zero(address as usize, size, stride) }
    }

    /// What an input parameter points to. Null has no bytes.
    #[inline]
    pub fn input(&self, index: usize) -> Result<&'a [u8], Data<'static>> {
        let (address, role) = (self.args[index], self.signature.params[index].role);
        if address == 0 {
            return Err(Data::Null);
        }
        let sized = |len: u64| {
            let sane = len <= MAX_ARRAY_BYTES || matches!(role, Role::Blob(_));
            sane.then(|| self.peek(address, len)).flatten().ok_or(Data::Unreadable(len))
        };
        let ended =
            |size, stride| self.peek_until_zero(address, size, stride).ok_or(Data::Unreadable(0));
        match (role.length(index), role) {
            (Some((Arg(count), size)), _) => {
                sized(self.args[usize::from(count)].saturating_mul(size as u64))
            }
            (_, Role::Triple) => sized(24),
            (_, Role::Struct(_, size)) => sized(size.into()),
            // A depth image's colour is one float.
            (_, Role::FillColor) => sized(16).or_else(|_| sized(4)),
            (_, Role::Properties) => ended(8, 2),
            (_, Role::Partition) => ended(8, 1),
            (_, Role::Text) => ended(1, 1),
            _ => Err(Data::Null),
        }
    }

    /// The words of an input array, or none if it cannot be read.
    pub fn list(&self, index: usize) -> impl ExactSizeIterator<Item = u64> + Clone + use<'a> {
        ask::words(self.input(index).unwrap_or_default())
    }

    /// Each string or binary of a [`Role::Strings`] parameter.
    pub fn strings(&self, index: usize) -> Option<Vec<&'a [u8]>> {
        let Role::Strings(Arg(count), lengths) = self.signature.params[index].role else {
            return None;
        };
        let len =
            self.args[usize::from(count)].checked_mul(8).filter(|&len| len <= MAX_ARRAY_BYTES)?;
        let lengths = match lengths.map(|Arg(lengths)| self.input(lengths.into())) {
            None | Some(Err(Data::Null)) => &[],
            Some(lengths) => lengths.ok()?,
        };
        let is_text = self.signature.params[index].name != crate::api::label("binaries");
        let string = |(address, len)| match len {
            0 if is_text => self.peek_until_zero(address, 1, 1),
            _ => self.peek(address, len),
        };
        let lengths = ask::words(lengths).chain(core::iter::repeat(0));
        ask::words(self.peek(self.args[index], len)?).zip(lengths).map(string).collect()
    }

    /// Sources and binaries are stored end to end. Names, which have no lengths, each end with a zero.
    #[cold]
    fn joined(&self, index: usize) -> Data<'static> {
        let is_names = matches!(self.signature.params[index].role, Role::Strings(_, None));
        let joined = match self.strings(index) {
            _ if self.args[index] == 0 => return Data::Null,
            None => return Data::Unreadable(0),
            Some(strings) if is_names => {
                strings.iter().flat_map(|name| name.iter().copied().chain([0])).collect()
            }
            Some(strings) => strings.concat(),
        };
        self.thread.contents(Source::Steady(&joined), Keep::Bytes)
    }

    #[inline]
    fn write_entry(&mut self) {
        let mut values = heapless::Vec::<Value, MAX_PARAMS>::new();
        for (index, (param, &arg)) in self.signature.params.iter().zip(self.args).enumerate() {
            self.passed[index] = match param.role {
                Role::Errcode if arg == 0 => self.spare.errcode.as_ptr() as u64,
                // Only beside an array, because a call with neither must still fail.
                Role::OutU32 | Role::OutU64 if arg == 0 && self.wants_count(index) => {
                    self.spare.count.as_ptr() as u64
                }
                _ => arg,
            };
            let _ = values.push(match param.role {
                Role::Strings(..) => self.joined(index).into(),
                Role::Updates(..) => recordings::updates(self, index).into(),
                role if role.is_data() => self
                    .input(index)
                    .map_or_else(|data| data, |bytes| self.thread.store(bytes))
                    .into(),
                _ => arg.into(),
            });
        }
        self.ticket = self.thread.entry(schema::kind(self.signature.id), &values[..]);
    }

    fn wants_count(&self, index: usize) -> bool {
        index > 0 && self.signature.params[index - 1].role.is_counted() && self.args[index - 1] != 0
    }

    /// Makes sure that the driver makes an event for this command.
    pub fn want_event(&mut self) {
        if let Some(index) =
            self.signature.find(Role::NewEvent).filter(|&index| self.args[index] == 0)
        {
            self.passed[index] = self.spare.event.as_ptr() as u64;
        }
    }

    /// The command's event, and whether the program has it too.
    pub fn event(&self) -> Option<(u64, bool)> {
        let index = self.signature.find(Role::NewEvent).filter(|_| self.succeeded())?;
        Some((self.output(index), self.args[index] != 0)).filter(|event| event.0 != 0)
    }

    /// What the driver wrote through a parameter that points to one number.
    pub fn output(&self, index: usize) -> u64 {
        let address = self.passed[index];
        // SAFETY: the driver has just written there.
        unsafe {
            match self.signature.params[index].role {
                _ if address == 0 => 0,
                Role::Errcode => (address as *const i32).read_unaligned() as u64,
                Role::OutU32 => (address as *const u32).read_unaligned().into(),
                _ => (address as *const u64).read_unaligned(),
            }
        }
    }

    /// What the driver wrote through a parameter that points to an array.
    pub fn outputs(&self, index: usize) -> Option<&'a [u8]> {
        let role = self.signature.params[index].role;
        let (Arg(room), size) = role.room().filter(|_| self.args[index] != 0)?;
        let room = self.args[usize::from(room)];
        let count = if role.is_counted() { self.output(index + 1).min(room) } else { room };
        self.peek(self.args[index], count.checked_mul(size as u64)?)
    }

    #[inline]
    fn write_exit(&self) {
        let mut values = heapless::Vec::<Value, MAX_PARAMS>::new();
        let _ = values
            .push(if self.signature.returns == Returns::Nothing { 0 } else { self.result }.into());
        for (index, param) in
            self.signature.params.iter().enumerate().filter(|(_, param)| param.role.is_output())
        {
            let written = self.succeeded()
                || param.role == Role::Errcode
                || matches!(param.role, Role::OutStatuses(_)) && self.status == CL_INVALID_BINARY;
            let _ = values.push(match param.role {
                role if role.room().is_some() => {
                    let stored = || Some(self.thread.store(self.outputs(index)?));
                    written
                        .then(|| self.answer.or_else(stored))
                        .flatten()
                        .unwrap_or(Data::Null)
                        .into()
                }
                Role::NewEvent if self.args[index] == 0 => 0.into(),
                _ => if written { self.output(index) } else { 0 }.into(),
            });
        }
        let extras = self.signature.op.extras().len();
        if extras != 0 {
            let details =
                if self.details.is_empty() { Data::Null } else { self.thread.store(&self.details) };
            values.extend([self.contents, details].into_iter().skip(2 - extras).map(Value::from));
        }
        self.thread.exit(schema::kind(self.signature.id), &values[..]);
    }

    /// Whether a handle that the driver has not checked yet is safe to ask about: it dispatches to
    /// the same driver as the call's first argument.
    pub fn is_object(&self, handle: u64) -> bool {
        self.peek(handle, 8).is_some_and(|dispatch| Some(dispatch) == self.peek(self.args[0], 8))
    }
}

impl Arguments for Call<'_> {
    fn signature(&self) -> &'static Signature {
        self.signature
    }

    fn word(&self, index: usize) -> u64 {
        self.args[index]
    }

    fn read<T: FromBytes>(&self, index: usize) -> Option<T> {
        T::read_from_bytes(self.input(index).ok()?).ok()
    }
}
