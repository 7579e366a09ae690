//! One ioctl of the program's, on its way to the tape.

use core::ffi::c_int;

use gputape_core::record::{Data, Payload, Value, Words};
use gputape_core::schema::Kind;
use gputape_runtime::Thread;
use gputape_runtime::sys::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::File;
use super::hooks::Real;
use super::payload::{Field, Then, Values};
use crate::Request;

/// A descriptor, and the `ioctl` that the program would have reached without us.
#[derive(Clone, Copy)]
pub struct Device {
    pub fd: c_int,
    pub(super) real: Real,
}

impl Device {
    /// Makes a request of the recorder's own, which is not recorded.
    ///
    /// # Safety
    /// `argument`, and all that it points to, is what the driver expects for `request`.
    pub unsafe fn ask<T>(self, request: Request, argument: &mut T) -> Result<c_int, Errno> {
        // SAFETY: the caller's promise.
        unsafe { self.call(request.0 as usize, core::ptr::from_mut(argument) as usize) }
    }

    unsafe fn call(self, request: usize, argument: usize) -> Result<c_int, Errno> {
        // SAFETY: the caller's promise.
        match unsafe { (self.real)(self.fd as usize, request, argument, 0, 0, 0) } as c_int {
            -1 => Err(Errno::get()),
            result => Ok(result),
        }
    }
}

/// A backend calls [`enter`](Self::enter), [`invoke`](Self::invoke) and [`exit`](Self::exit), in
/// that order, with a kind from [`ioctl_kind`](crate::ioctl_kind).
pub struct Ioctl {
    pub thread: &'static Thread,
    pub file: File,
    pub device: Device,
    pub request: Request,
    /// The request with the upper bits that the program passed, and the argument's address.
    raw: [usize; 2],
    /// Whether all of the argument can be read.
    readable: bool,
    kind: u16,
    /// The program's `errno` before the call, and then as the driver left it.
    errno: Errno,
    result: Option<Result<c_int, Errno>>,
}

impl Ioctl {
    #[inline(always)]
    pub(super) fn new(
        thread: &'static Thread,
        file: File,
        device: Device,
        raw: [usize; 2],
        errno: Errno,
    ) -> Ioctl {
        let request = Request(raw[0] as u32);
        // SAFETY: the program passed that memory to this call.
        let readable = unsafe { thread.peek(raw[1], request.size()) }.is_some();
        Ioctl { thread, file, device, request, raw, readable, kind: 0, errno, result: None }
    }

    /// The argument's bytes as they are now, unless they cannot be read.
    pub fn bytes(&self) -> Option<&[u8]> {
        match self.request.size() {
            0 => Some(&[]),
            // SAFETY: they were found readable, and the program keeps them so during its call.
            size => self
                .readable
                .then(|| unsafe { core::slice::from_raw_parts(self.raw[1] as *const u8, size) }),
        }
    }

    /// The argument as the kernel reads it: cut to the type's size, or filled up with zeros.
    pub fn argument<T: FromBytes + IntoBytes>(&self) -> T {
        let mut value = T::new_zeroed();
        let bytes = self.bytes().unwrap_or_default();
        let len = bytes.len().min(size_of::<T>());
        value.as_mut_bytes()[..len].copy_from_slice(&bytes[..len]);
        value
    }

    /// Memory that the argument points to, unless it cannot be read.
    pub fn peek(&self, address: u64, len: u64) -> Option<&'static [u8]> {
        // SAFETY: the program passed that memory to this call, and backends keep it no longer.
        unsafe { self.thread.peek(address as usize, len as usize) }
    }

    /// The value for a field that holds the same.
    pub fn data(&self, address: u64, len: u64) -> Data<'static> {
        match address {
            0 => Data::Null,
            _ => self
                .peek(address, len)
                .map_or(Data::Unreadable(len), |bytes| self.thread.store(bytes)),
        }
    }

    #[inline(always)]
    fn argument_data(&self) -> Data<'_> {
        match self.bytes() {
            Some(bytes) => self.thread.store(bytes),
            None => Data::Unreadable(self.request.size() as u64),
        }
    }

    /// Records the entry, and returns its ticket.
    #[inline(never)]
    pub fn enter(&mut self, kind: &Kind, extras: &[Value]) -> u64 {
        self.enter_with(kind, Values(extras))
    }

    /// The same, with code of its own for the caller's payload.
    #[inline(always)]
    pub fn enter_with(&mut self, kind: &Kind, extras: impl Payload) -> u64 {
        self.kind = kind.id;
        let head = Words([self.file.id.0, self.device.fd as u64, self.request.0.into()]);
        self.thread.entry(kind.id, &Then(head, Then(Field(self.argument_data()), extras)))
    }

    /// Runs the program's call, the first time, and returns its result.
    pub fn invoke(&mut self) -> Result<c_int, Errno> {
        *self.result.get_or_insert_with(|| {
            self.errno.restore();
            // SAFETY: these are the program's arguments.
            let result = unsafe { self.device.call(self.raw[0], self.raw[1]) };
            self.errno = Errno::get();
            result
        })
    }

    /// Records the exit. It has the argument again if the request says that the kernel writes it.
    #[inline(never)]
    pub fn exit(&mut self, extras: &[Value]) {
        self.exit_with(Values(extras));
    }

    /// The same, with code of its own for the caller's payload.
    #[inline(always)]
    pub fn exit_with(&mut self, extras: impl Payload) {
        let result = self.invoke().unwrap_or_else(|errno| -errno.0);
        let argument =
            if self.request.returns_argument() { self.argument_data() } else { Data::Null };
        self.thread.exit(self.kind, &Then(Words([result as u64]), Then(Field(argument), extras)));
    }

    /// Records a call that has no fields of the backend's own, and returns its result.
    pub fn record(&mut self, kind: &Kind) -> Result<c_int, Errno> {
        self.enter(kind, &[]);
        self.exit(&[]);
        self.invoke()
    }

    /// What the program gets, and the `errno` that it must find.
    #[inline(always)]
    pub(super) fn finish(&mut self) -> (usize, Errno) {
        (self.invoke().unwrap_or(-1) as usize, self.errno)
    }
}
