//! The system's OpenCL loader, through which the user's layers and drivers apply.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use super::Refusal;
use crate::api::ask::{self, Answers, Api, input};
use crate::api::info::CL_PLATFORM_VERSION;
use crate::api::table::{self, COUNT};
use crate::api::{Id, Signature, TABLE, vendors};

/// What Oclgrind's launcher preloads. It takes a loader's place, and a loader beside it would call into it
/// with other drivers' objects.
const OCLGRIND_RUNTIME: &CStr = c"liboclgrind-rt.so";

/// The address of each function that the loader exports.
pub struct Library([usize; COUNT]);

impl Library {
    pub fn open() -> Result<Library, Refusal> {
        if cfg!(target_feature = "crt-static") {
            return Err(Refusal::StaticBuild);
        }
        let mut errors = Vec::new();
        // SAFETY: the name ends with a zero, and with RTLD_NOLOAD no code runs.
        let preloaded =
            unsafe { libc::dlopen(OCLGRIND_RUNTIME.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD) };
        let launched = (!preloaded.is_null()).then_some(&OCLGRIND_RUNTIME).into_iter();
        for name in launched.chain(&[c"libOpenCL.so.1", c"libOpenCL.so"]).chain(vendors::LIBRARIES)
        {
            // SAFETY: the name ends with a zero. The library is never closed.
            let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
            if handle.is_null() {
                // SAFETY: after a failure, `dlerror` gives a string.
                let error = unsafe { CStr::from_ptr(libc::dlerror()) };
                errors.push(gputape_tape::text::escape(error.to_bytes()));
                continue;
            }
            let symbol = |name: &str| {
                let name = CString::new(name).ok()?;
                // SAFETY: the handle is open, and the name ends with a zero.
                Some(unsafe { libc::dlsym(handle, name.as_ptr()) } as usize).filter(|&at| at != 0)
            };
            // SAFETY: it is an OpenCL library.
            let function = unsafe { vendors::functions(&symbol) };
            if function("clGetPlatformIDs").is_none() {
                continue;
            }
            let find = |signature: &Signature| {
                let is_exported = signature.exported || signature.slot.is_some();
                is_exported.then(|| function(signature.name)).flatten().unwrap_or(0)
            };
            return Ok(Library(TABLE.each_ref().map(find)));
        }
        Err(match errors.iter().find(|error| !is_about_absence(error)) {
            Some(error) => Refusal::BadLibrary(error.clone()),
            None => Refusal::NoLibrary(errors.into_iter().next().unwrap_or_default()),
        })
    }
}

/// Whether a `dlerror` says only that there is no such OpenCL library, and not that it needs another.
fn is_about_absence(error: &str) -> bool {
    let names = vendors::LIBRARIES.iter().filter_map(|path| path.to_str().ok());
    names.chain(["libOpenCL.so.1", "libOpenCL.so"]).any(|name| {
        error.starts_with(&format!("{name}: cannot open shared object file: No such file"))
            || error.ends_with(&format!("library \"{name}\" not found"))
    })
}

impl Api for Library {
    unsafe fn call(&self, id: Id, args: &[u64]) -> Option<u64> {
        let address = Some(self.0[id as usize]).filter(|&address| address != 0)?;
        // SAFETY: that is the function's address, and the caller vouches for the arguments.
        Some(unsafe { (id.signature().invoke)(address, args) })
    }
}

/// One platform's functions.
pub struct Platform {
    pub handle: u64,
    /// As 12 for OpenCL 1.2.
    pub version: u8,
    pub early_command_buffers: bool,
    library: &'static Library,
    extensions: [OnceLock<usize>; COUNT],
}

impl Platform {
    pub fn new(library: &'static Library, handle: u64, devices: &[Answers]) -> Platform {
        let mut answers = Answers::default();
        // SAFETY: the loader has listed the platform.
        unsafe { ask::describe_platform(library, handle, &mut answers) };
        Platform {
            handle,
            version: answers.version(CL_PLATFORM_VERSION),
            early_command_buffers: devices.iter().any(Answers::has_early_command_buffers),
            library,
            extensions: [const { OnceLock::new() }; COUNT],
        }
    }

    /// A loader exports functions that are newer than a driver, and calling one of those crashes.
    fn address(&self, signature: &Signature) -> Option<usize> {
        let id = signature.id as usize;
        let look_up = || {
            let name = CString::new(signature.name).unwrap_or_default();
            let name = input(name.as_bytes_with_nul());
            // SAFETY: the platform is valid, and the name ends with a zero.
            let address = unsafe {
                match self.version {
                    ..12 => self.library.call(Id::clGetExtensionFunctionAddress, &[name]),
                    _ => self
                        .library
                        .call(Id::clGetExtensionFunctionAddressForPlatform, &[self.handle, name]),
                }
            };
            address.unwrap_or(0) as usize
        };
        let address = match signature.since {
            since if since > self.version => 0,
            // Some phones' drivers answer no look-up for a function that their library exports.
            0 if signature.slot.is_none() => match *self.extensions[id].get_or_init(look_up) {
                0 => self.library.0[id],
                found => found,
            },
            0 if self.library.0[id] == 0 => *self.extensions[id].get_or_init(look_up),
            _ => self.library.0[id],
        };
        Some(address).filter(|&address| address != 0)
    }

    pub fn has(&self, id: Id) -> bool {
        self.address(id.signature()).is_some()
    }

    /// The function that does here what `recorded` did, and takes its arguments by the same names.
    pub fn equivalent(&self, recorded: &'static Signature) -> Option<&'static Signature> {
        let latest = table::named(recorded.name.as_bytes()).next()?;
        let own = match recorded.id {
            // A loader offers these on every platform, and then calls what the driver may lack.
            Id::clRetainDeviceEXT if self.version >= 12 => Id::clRetainDevice.signature(),
            Id::clReleaseDeviceEXT if self.version >= 12 => Id::clReleaseDevice.signature(),
            Id::clImportMemoryARM => Id::clCreateBuffer.signature(),
            _ => latest.early_form().filter(|_| self.early_command_buffers).unwrap_or(latest),
        };
        let others: &[Id] = match recorded.id {
            Id::clCreateCommandQueueWithProperties => &[Id::clCreateCommandQueue],
            Id::clCreateCommandQueueWithPropertiesKHR => {
                &[Id::clCreateCommandQueueWithProperties, Id::clCreateCommandQueue]
            }
            Id::clCreateSamplerWithProperties => &[Id::clCreateSampler],
            Id::clCreateBufferWithProperties | Id::clCreateBufferWithPropertiesINTEL => {
                &[Id::clCreateBuffer]
            }
            Id::clCreateImageWithProperties => &[Id::clCreateImage],
            Id::clCreateProgramWithIL => &[Id::clCreateProgramWithILKHR],
            Id::clCreateProgramWithILKHR => &[Id::clCreateProgramWithIL],
            _ => &[],
        };
        std::iter::once(own)
            .chain(others.iter().map(|id| id.signature()))
            .find(|signature| self.has(signature.id))
    }
}

impl Api for Platform {
    unsafe fn call(&self, id: Id, args: &[u64]) -> Option<u64> {
        let address = self.address(id.signature())?;
        // SAFETY: that is the function's address, and the caller vouches for the arguments.
        Some(unsafe { (id.signature().invoke)(address, args) })
    }
}
