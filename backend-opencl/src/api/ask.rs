//! Asks a driver questions of gputape's own.

use alloc::vec::Vec;

use zerocopy::{FromBytes, IntoBytes};

use super::geometry::ImageKind;
use super::info::*;
use super::names::*;
use super::{Id, schema::ImageDesc};

/// A way to call OpenCL.
pub trait Api {
    /// Calls a function. One that the library lacks gives `None`.
    ///
    /// # Safety
    /// The arguments are valid for the function.
    unsafe fn call(&self, id: Id, args: &[u64]) -> Option<u64>;

    /// As [`Api::call`], for a function that returns a status.
    ///
    /// # Safety
    /// As for [`Api::call`].
    unsafe fn status(&self, id: Id, args: &[u64]) -> i64 {
        // SAFETY: the caller's promise.
        unsafe { self.call(id, args) }.map_or(CL_INVALID_OPERATION, |status| status as i64)
    }
}

/// The address of something that a driver is to read.
pub fn input<T: ?Sized>(value: &T) -> u64 {
    core::ptr::from_ref(value).cast::<u8>() as u64
}

/// The address of something that a driver is to write.
pub fn output<T: ?Sized>(value: &mut T) -> u64 {
    core::ptr::from_mut(value).cast::<u8>() as u64
}

/// A little-endian number of up to eight bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |word, &byte| (word << 8) | u64::from(byte))
}

/// The whole words of an array.
pub fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u64> + Clone + '_ {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// Text without its closing zero.
pub fn trimmed(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or(text)
}

/// A `clGet*Info` function and the live objects that it is to be asked about.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    api: &'a dyn Api,
    function: Id,
    subject: [u64; 2],
}

impl<'a> Question<'a> {
    /// # Safety
    /// `object` is of the function's class, and lives while the question is used.
    pub unsafe fn new(api: &'a dyn Api, function: Id, object: u64) -> Self {
        Question { api, function, subject: [object, 0] }
    }

    /// Adds the device or the argument index that some functions also take.
    ///
    /// # Safety
    /// A device lives while the question is used.
    pub unsafe fn of(self, second: u64) -> Self {
        Question { subject: [self.subject[0], second], ..self }
    }

    /// Fills `room`, and returns the answer's size.
    fn ask(&self, param: u32, room: &mut [u8]) -> Option<usize> {
        let mut size = room.len();
        let value = if room.is_empty() { 0 } else { output(room) };
        let [first, second] = self.subject;
        let args = [first, second, param.into(), room.len() as u64, value, output(&mut size)];
        let short = [first, args[2], args[3], args[4], args[5]];
        let args =
            if self.function.signature().params.len() == args.len() { &args[..] } else { &short };
        // SAFETY: the subject is live, and the buffer has the size given.
        (unsafe { self.api.status(self.function, args) } == CL_SUCCESS).then_some(size)
    }

    pub fn bytes(&self, param: u32) -> Option<Vec<u8>> {
        let mut bytes = alloc::vec![0; self.ask(param, &mut [])?];
        if !bytes.is_empty() {
            self.ask(param, &mut bytes)?;
        }
        Some(bytes)
    }

    pub fn text(&self, param: u32) -> Option<Vec<u8>> {
        let mut text = self.bytes(param)?;
        text.truncate(trimmed(&text).len());
        Some(text)
    }

    /// An answer of a known type. It allocates nothing.
    pub fn get<T: FromBytes + IntoBytes>(&self, param: u32) -> Option<T> {
        let mut value = T::new_zeroed();
        self.ask(param, value.as_mut_bytes()).map(|_| value)
    }

    /// Adds the answers that the driver has to `out`.
    pub fn collect(&self, params: &[u32], out: &mut Answers) {
        for &param in params {
            if let Some(answer) = self.bytes(param) {
                out.push(param, &answer);
            }
        }
    }
}

/// A list of answers. Each is a `u32` name, a `u32` size, and that many bytes, padded to 8.
#[derive(Clone, Debug, Default)]
pub struct Answers(pub Vec<u8>);

impl Answers {
    pub fn push(&mut self, param: u32, answer: &[u8]) {
        self.0.extend_from_slice([param, answer.len() as u32].as_bytes());
        self.0.extend_from_slice(answer);
        self.0.resize(self.0.len().next_multiple_of(8), 0);
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &[u8])> {
        let mut rest = &self.0[..];
        core::iter::from_fn(move || {
            let ([param, len], body) = <[u32; 2]>::read_from_prefix(rest).ok()?;
            let answer = body.get(..len as usize)?;
            rest = body.get(answer.len().next_multiple_of(8)..)?;
            Some((param, answer))
        })
    }

    pub fn get(&self, param: u32) -> Option<&[u8]> {
        self.iter().find(|answer| answer.0 == param).map(|answer| answer.1)
    }

    /// 0 if there is no such answer.
    pub fn number(&self, param: u32) -> u64 {
        self.get(param).map_or(0, number)
    }

    /// Empty if there is no such answer.
    pub fn text(&self, param: u32) -> &[u8] {
        self.get(param).map_or(&[], trimmed)
    }

    /// The version in a `CL_PLATFORM_VERSION` or `CL_DEVICE_VERSION`, as 12 for 1.2.
    pub fn version(&self, param: u32) -> u8 {
        match self.text(param).strip_prefix(b"OpenCL ") {
            Some([major @ b'0'..=b'9', b'.', minor @ b'0'..=b'9', ..]) => {
                (major - b'0') * 10 + (minor - b'0')
            }
            _ => 10,
        }
    }

    /// Whether a device works on the program's own memory, so that no call is needed to reach it.
    pub fn is_zero_copy(&self) -> bool {
        self.number(CL_DEVICE_HOST_UNIFIED_MEMORY) != 0
            || self.number(CL_DEVICE_TYPE) as i64 & CL_DEVICE_TYPE_CPU != 0
    }

    /// Whether a device's `clCommand*KHR` functions lack the `properties` of version 0.9.5.
    pub fn has_early_command_buffers(&self) -> bool {
        let extensions = self.get(CL_DEVICE_EXTENSIONS_WITH_VERSION).unwrap_or_default();
        name_versions(extensions)
            .any(|(name, version)| name == b"cl_khr_command_buffer" && version < (9 << 12 | 5))
    }

    /// The image that a memory object's description is of, if it is one.
    pub fn image(&self) -> Option<ImageDesc> {
        self.get(CL_IMAGE_FORMAT).map(|_| ImageDesc {
            image_type: self.number(CL_MEM_TYPE) as u32,
            width: self.number(CL_IMAGE_WIDTH),
            height: self.number(CL_IMAGE_HEIGHT),
            depth: self.number(CL_IMAGE_DEPTH),
            array_size: self.number(CL_IMAGE_ARRAY_SIZE),
            ..ImageDesc::default()
        })
    }
}

/// The items of a `cl_name_version` array.
pub fn name_versions(bytes: &[u8]) -> impl Iterator<Item = (&[u8], u64)> {
    bytes.as_chunks::<68>().0.iter().map(|item| (trimmed(&item[4..]), number(&item[..4])))
}

/// # Safety
/// The platform is valid.
pub unsafe fn describe_platform(api: &dyn Api, platform: u64, out: &mut Answers) {
    // SAFETY: the caller's promise.
    let question = unsafe { Question::new(api, Id::clGetPlatformInfo, platform) };
    question.collect(
        &[CL_PLATFORM_NAME, CL_PLATFORM_VENDOR, CL_PLATFORM_VERSION, CL_PLATFORM_EXTENSIONS],
        out,
    );
}

/// What replay needs in order to find a like device, and to say what another one lacks.
///
/// # Safety
/// The device is live.
pub unsafe fn describe_device(api: &dyn Api, device: u64) -> Answers {
    // SAFETY: the caller's promise.
    let question = unsafe { Question::new(api, Id::clGetDeviceInfo, device) };
    let mut out = Answers::default();
    #[rustfmt::skip]
    question.collect(&[
        CL_DEVICE_NAME, CL_DEVICE_VENDOR, CL_DEVICE_TYPE, CL_DEVICE_VERSION, CL_DRIVER_VERSION,
        CL_DEVICE_PLATFORM, CL_DEVICE_EXTENSIONS, CL_DEVICE_ADDRESS_BITS, CL_DEVICE_MAX_COMPUTE_UNITS,
        CL_DEVICE_MAX_WORK_GROUP_SIZE, CL_DEVICE_MAX_WORK_ITEM_SIZES, CL_DEVICE_GLOBAL_MEM_SIZE,
        CL_DEVICE_MAX_MEM_ALLOC_SIZE, CL_DEVICE_LOCAL_MEM_SIZE, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE,
        CL_DEVICE_MEM_BASE_ADDR_ALIGN, CL_DEVICE_IMAGE_SUPPORT, CL_DEVICE_IMAGE2D_MAX_WIDTH,
        CL_DEVICE_IMAGE2D_MAX_HEIGHT, CL_DEVICE_IMAGE3D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT,
        CL_DEVICE_IMAGE3D_MAX_DEPTH, CL_DEVICE_QUEUE_PROPERTIES, CL_DEVICE_HOST_UNIFIED_MEMORY,
    ], &mut out);
    // Asking a driver about a later version would show as an error in its own log.
    let later: [(u8, &[u32]); 4] = [
        (
            12,
            &[
                CL_DEVICE_OPENCL_C_VERSION,
                CL_DEVICE_BUILT_IN_KERNELS,
                CL_DEVICE_PARENT_DEVICE,
                CL_DEVICE_PARTITION_MAX_SUB_DEVICES,
            ],
        ),
        (
            20,
            &[
                CL_DEVICE_SVM_CAPABILITIES,
                CL_DEVICE_MAX_PIPE_ARGS,
                CL_DEVICE_MAX_ON_DEVICE_QUEUES,
                CL_DEVICE_IMAGE_PITCH_ALIGNMENT,
            ],
        ),
        (21, &[CL_DEVICE_IL_VERSION]),
        (30, &[CL_DEVICE_EXTENSIONS_WITH_VERSION, CL_DEVICE_OPENCL_C_FEATURES]),
    ];
    let version = out.version(CL_DEVICE_VERSION);
    for &(since, params) in &later {
        if since <= version {
            question.collect(params, &mut out);
        }
    }
    let platform = out.number(CL_DEVICE_PLATFORM);
    if platform != 0 {
        // SAFETY: the driver has just named the platform.
        unsafe { describe_platform(api, platform, &mut out) };
    }
    out
}

/// A kernel's name and, where the driver gives them, its parameters. Each starts with its name.
///
/// # Safety
/// The kernel is live.
pub unsafe fn describe_kernel(api: &dyn Api, kernel: u64, has_arg_info: bool) -> Answers {
    let mut out = Answers::default();
    // SAFETY: the caller's promise.
    let ask = |function| unsafe { Question::new(api, function, kernel) };
    ask(Id::clGetKernelInfo).collect(&[CL_KERNEL_FUNCTION_NAME, CL_KERNEL_NUM_ARGS], &mut out);
    for index in (0..out.number(CL_KERNEL_NUM_ARGS)).filter(|_| has_arg_info) {
        // SAFETY: an index is no object.
        let question = unsafe { ask(Id::clGetKernelArgInfo).of(index) };
        let Some(name) = question.bytes(CL_KERNEL_ARG_NAME) else { break };
        out.push(CL_KERNEL_ARG_NAME, &name);
        #[rustfmt::skip]
        question.collect(&[
            CL_KERNEL_ARG_TYPE_NAME, CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_ACCESS_QUALIFIER,
            CL_KERNEL_ARG_TYPE_QUALIFIER,
        ], &mut out);
    }
    out
}

/// What it takes to make a memory object like this one.
///
/// # Safety
/// The object is live.
pub unsafe fn describe_memory(api: &dyn Api, memory: u64) -> Answers {
    let mut out = Answers::default();
    // SAFETY: the caller's promise.
    let ask = |function| unsafe { Question::new(api, function, memory) };
    ask(Id::clGetMemObjectInfo).collect(&[CL_MEM_TYPE, CL_MEM_SIZE], &mut out);
    if out.number(CL_MEM_TYPE) as i64 != CL_MEM_OBJECT_BUFFER {
        #[rustfmt::skip]
        ask(Id::clGetImageInfo).collect(&[
            CL_IMAGE_FORMAT, CL_IMAGE_ELEMENT_SIZE, CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH,
            CL_IMAGE_ARRAY_SIZE,
        ], &mut out);
    }
    out
}

/// # Safety
/// The image is live.
pub unsafe fn image_kind(api: &dyn Api, image: u64) -> Option<ImageKind> {
    // SAFETY: the caller's promise.
    let ask = |function| unsafe { Question::new(api, function, image) };
    Some(ImageKind {
        image_type: ask(Id::clGetMemObjectInfo).get(CL_MEM_TYPE)?,
        element_size: ask(Id::clGetImageInfo).get(CL_IMAGE_ELEMENT_SIZE)?,
    })
}

/// Runs `clGetPlatformIDs`, or with a platform, `clGetDeviceIDs` for every type.
///
/// # Safety
/// The platform is valid.
pub unsafe fn enumerate(api: &dyn Api, platform: Option<u64>) -> Vec<u64> {
    let list = |room: u32, ids: u64, count: u64| {
        // SAFETY: the array has the room given, and the caller vouches for the platform.
        let status = unsafe {
            match platform {
                None => api.status(Id::clGetPlatformIDs, &[room.into(), ids, count]),
                Some(platform) => api.status(
                    Id::clGetDeviceIDs,
                    &[platform, CL_DEVICE_TYPE_ALL as u64, room.into(), ids, count],
                ),
            }
        };
        status == CL_SUCCESS
    };
    let mut count = 0u32;
    list(0, 0, output(&mut count));
    let mut ids = alloc::vec![0u64; count as usize];
    if count == 0 || !list(count, output(&mut ids[..]), 0) {
        ids.clear();
    }
    ids
}
