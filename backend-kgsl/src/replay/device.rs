//! An open `/dev/kgsl-3d0`, and mappings.

use std::ffi::{CString, c_int};
use std::io;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

use gputape_engine::Stop;

use super::System;
use crate::DEVICE;
use crate::model::Gpu;
use crate::uapi::*;

/// How long a call is tried again while signals keep interrupting it.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Device(c_int);

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { (System::get().close)(self.0) };
    }
}

/// The address of something, as an ioctl's argument holds it.
pub fn pointer<T: ?Sized>(to: &T) -> u64 {
    std::ptr::from_ref(to).cast::<u8>() as u64
}

impl Device {
    pub fn open() -> io::Result<Device> {
        let path = CString::new(DEVICE)?;
        // SAFETY: the path ends with a zero.
        match unsafe { (System::get().open)(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC, 0) } {
            -1 => Err(io::Error::last_os_error()),
            fd => Ok(Device(fd)),
        }
    }

    /// Opens it, if it is what `--device` says.
    pub fn choose(wanted: Option<&str>) -> Result<(Device, Gpu), Stop> {
        let opened = Device::open().and_then(|device| Ok((device.gpu()?, device)));
        let (gpu, device) = opened.map_err(|error| {
            Stop::Refused(format!(
                "cannot open {DEVICE}: {error}; a KGSL tape needs an Adreno, or a simulator of one"
            ))
        })?;
        let name = format!("{DEVICE}, {gpu}");
        match wanted {
            Some(wanted)
                if wanted != "0" && !name.to_lowercase().contains(&wanted.to_lowercase()) =>
            {
                Err(Stop::Refused(format!("--device does not match the KGSL device here: {name}")))
            }
            _ => Ok((device, gpu)),
        }
    }

    /// Makes a request once, and returns the driver's answer.
    ///
    /// # Safety
    /// Each pointer in `argument` is good for what the driver does with it. So an argument is never
    /// one from a tape.
    pub unsafe fn ask_once<T: Struct>(&self, ioctl: Ioctl, mut argument: T) -> io::Result<T> {
        assert_eq!(ioctl.request().size(), size_of::<T>());
        // SAFETY: the caller's promise, and the size that was just checked.
        match unsafe {
            (System::get().ioctl)(self.0, ioctl.request().0.into(), (&raw mut argument).cast())
        } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(argument),
        }
    }

    /// The same, and again if a signal interrupts it.
    ///
    /// # Safety
    /// As for [`Device::ask_once`].
    pub unsafe fn ask<T: Struct>(&self, ioctl: Ioctl, argument: T) -> io::Result<T> {
        let start = Instant::now();
        loop {
            // SAFETY: the caller's promise.
            match unsafe { self.ask_once(ioctl, argument) } {
                Err(error) if is_passing(&error) && start.elapsed() < PATIENCE => {}
                result => return result,
            }
        }
    }

    /// Makes a request whose argument has no pointers.
    pub fn plain<T: Plain>(&self, ioctl: Ioctl, argument: T) -> io::Result<T> {
        assert_eq!(ioctl.shape().layout.name, T::SHAPE.layout.name);
        // SAFETY: it is the ioctl's own argument, and has no pointers.
        unsafe { self.ask(ioctl, argument) }
    }

    pub fn gpu(&self) -> io::Result<Gpu> {
        let mut info = DeviceInfo::default();
        let (value, sizebytes) = (&raw mut info as u64, size_of_val(&info) as u64);
        let request = GetProperty { r#type: property::DEVICE_INFO, value, sizebytes, _0: 0 };
        // SAFETY: it points to `info`, with its size.
        unsafe { self.ask(Ioctl::DEVICE_GETPROPERTY, request) }?;
        Ok(Gpu { chip_id: info.chip_id, gpu_id: info.gpu_id })
    }

    pub fn wait(&self, context_id: u32, timestamp: u32, limit: Duration) -> io::Result<()> {
        let start = Instant::now();
        loop {
            // To the driver, both ends of the range mean for ever.
            let left = limit.saturating_sub(start.elapsed()).as_millis();
            let timeout = left.clamp(1, i32::MAX as u128) as u32;
            let request = WaitTimestamp { context_id, timestamp, timeout };
            // SAFETY: it has no pointers.
            match unsafe { self.ask_once(Ioctl::DEVICE_WAITTIMESTAMP_CTXTID, request) } {
                Err(error) if is_passing(&error) && left != 0 => {}
                result => return result.map(drop),
            }
        }
    }

    /// Maps an object, at `address` unless that is 0.
    pub fn map(&self, id: u32, len: u64, address: u64) -> io::Result<Mapping> {
        let (protection, offset) =
            (libc::PROT_READ | libc::PROT_WRITE, u64::from(id) * page_size());
        Mapping::new(address, len, protection, libc::MAP_SHARED, self.0, offset)
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN))
}

/// An argument with no pointers.
pub trait Plain: Struct {}

macro_rules! plain {
    ($($name:ident)*) => { $(impl Plain for $name {})* };
}

plain!(AllocateId CounterGet CounterPut CreateContext DestroyContext FreeByAddress FreeId ObjectInfo);
plain!(ReadTimestamp SyncCache TimelineCreate TimelineDestroy TimelineFence);

pub struct Mapping(NonNull<[u8]>);

impl Mapping {
    /// An address is only ever a hint, so nothing of this process's is replaced.
    fn new(
        at: u64,
        len: u64,
        protection: i32,
        flags: i32,
        fd: i32,
        offset: u64,
    ) -> io::Result<Self> {
        // SAFETY: without MAP_FIXED it changes no memory that is in use.
        let got = unsafe {
            (System::get().mmap)(at as _, len as usize, protection, flags, fd, offset as _)
        };
        let start = NonNull::new(got.cast::<u8>()).filter(|_| got != libc::MAP_FAILED);
        let start = start.ok_or_else(io::Error::last_os_error)?;
        let mapping = Mapping(NonNull::slice_from_raw_parts(start, len as usize));
        match mapping.address() {
            got if at == 0 || got == at => Ok(mapping),
            got => Err(io::Error::other(format!("it could only be mapped at {got:#x}"))),
        }
    }

    pub fn anonymous(address: u64, len: u64, protection: i32) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        Mapping::new(address, len, protection, flags, -1, 0)
    }

    pub fn address(&self) -> u64 {
        self.0.cast::<u8>().as_ptr() as u64
    }

    pub fn bytes(&self) -> NonNull<[u8]> {
        self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's own.
        unsafe { libc::munmap(self.0.cast().as_ptr(), self.0.len()) };
    }
}
