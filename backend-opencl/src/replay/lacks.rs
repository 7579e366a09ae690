//! Names the feature that a device lacks, by comparing its answers with the recorded device's.

use gputape_tape::{Contents, text};
use zerocopy::IntoBytes;

use super::pass::{Job, Stop};
use crate::api::ask::{self, Answers, Api, Question, output};
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::names::{self, *};
use crate::api::schema::{ImageDesc, ImageFormat};
use crate::api::{Class, Id, Op, Signature};
use crate::model::{Code, Recipe};

/// The feature that a function belongs to.
pub(super) fn function(signature: &Signature) -> String {
    let name = signature.name;
    let feature = match signature.since {
        _ if name.contains("CommandBuffer") || signature.is_deferred() => {
            "cl_khr_command_buffer".into()
        }
        _ if name.ends_with("INTEL") => "cl_intel_unified_shared_memory".into(),
        _ if name.contains("SVM") => "shared virtual memory (SVM)".into(),
        _ if name.contains("WithIL") => "programs from IL (SPIR-V)".into(),
        0 => "an extension".into(),
        since => format!("OpenCL {}.{}", since / 10, since % 10),
    };
    format!("{feature}, for {name}")
}

pub(super) fn lists(answers: &Answers, param: u32, item: &[u8]) -> bool {
    answers.text(param).split(|&byte| byte == b' ' || byte == b';').any(|listed| listed == item)
}

/// Refuses a call that needs what the device does not offer. Some drivers abort on such a call.
pub(super) fn before(job: Job, contents: Contents) -> Result<(), Stop> {
    let (call, target) = (job.call, job.target);
    // A recorded driver may do what it does not advertise, and then this one, if it is the same, will.
    let need = |feature: &dyn Fn() -> String, has: &dyn Fn(&Answers) -> bool| {
        let lacks = !has(&target.device.answers) && (has(target.recorded) || !target.same);
        if lacks { Err(Stop::Lacks(feature())) } else { Ok(()) }
    };
    let flag = |feature: &str, param, bits: i64| {
        need(&|| feature.into(), &|answers| answers.number(param) as i64 & bits != 0)
    };
    let extension = |name: &str| {
        need(&|| name.into(), &|answers| lists(answers, CL_DEVICE_EXTENSIONS, name.as_bytes()))
    };
    let flags = call.named("flags") as i64;
    match call.signature.id {
        Id::clSVMAlloc => {
            flag("shared virtual memory (SVM)", CL_DEVICE_SVM_CAPABILITIES, !0)?;
            if flags & CL_MEM_SVM_FINE_GRAIN_BUFFER != 0 {
                flag(
                    "fine-grained SVM",
                    CL_DEVICE_SVM_CAPABILITIES,
                    CL_DEVICE_SVM_FINE_GRAIN_BUFFER,
                )?;
            }
            if flags & CL_MEM_SVM_ATOMICS != 0 {
                flag("SVM atomics", CL_DEVICE_SVM_CAPABILITIES, CL_DEVICE_SVM_ATOMICS)?;
            }
        }
        Id::clHostMemAllocINTEL | Id::clDeviceMemAllocINTEL | Id::clSharedMemAllocINTEL => {
            extension("cl_intel_unified_shared_memory")?
        }
        Id::clCreateCommandBufferKHR => extension("cl_khr_command_buffer")?,
        Id::clCreatePipe => flag("pipes", CL_DEVICE_MAX_PIPE_ARGS, !0)?,
        Id::clCreateSampler | Id::clCreateSamplerWithProperties => {
            flag("images and samplers", CL_DEVICE_IMAGE_SUPPORT, !0)?
        }
        Id::clCreateProgramWithIL | Id::clCreateProgramWithILKHR => {
            need(&|| "programs from IL (SPIR-V)".into(), &|answers| {
                !answers.text(CL_DEVICE_IL_VERSION).is_empty()
                    || lists(answers, CL_DEVICE_EXTENSIONS, b"cl_khr_il_program")
            })?;
        }
        Id::clCreateProgramWithBuiltInKernels => {
            for name in call
                .bytes("kernel_names", contents)
                .split(|&byte| byte == b';')
                .map(<[u8]>::trim_ascii)
            {
                need(&|| format!("the built-in kernel {}", text::escape(name)), &|answers| {
                    lists(answers, CL_DEVICE_BUILT_IN_KERNELS, name)
                })?;
            }
        }
        _ => {}
    }
    for object in call.created() {
        if object.memory().is_some_and(|memory| memory.addresses.is_some()) {
            extension("cl_ext_buffer_device_address")?;
        }
        if object.class == Class::Queue && object.queue_properties() & CL_QUEUE_ON_DEVICE != 0 {
            flag("queues on the device", CL_DEVICE_MAX_ON_DEVICE_QUEUES, !0)?;
        }
        if let Some((image, format)) = object.memory().and_then(|memory| memory.image) {
            flag("images", CL_DEVICE_IMAGE_SUPPORT, !0)?;
            let from_buffer = call
                .first(Class::Mem)
                .and_then(|parent| parent.memory())
                .is_some_and(|parent| parent.image.is_none());
            if from_buffer && i64::from(image.image_type) == CL_MEM_OBJECT_IMAGE2D {
                // It is part of OpenCL 2, which lists no extension for it.
                let has = |answers: &Answers| {
                    lists(answers, CL_DEVICE_EXTENSIONS, b"cl_khr_image2d_from_buffer")
                        || answers.version(CL_DEVICE_VERSION) / 10 == 2
                };
                need(&|| "2D images made from a buffer (cl_khr_image2d_from_buffer)".into(), &has)?;
            }
            if !target.same && !supports(job, &image, format) {
                return Err(Stop::Lacks(describe(&image, format)));
            }
        }
    }
    Ok(())
}

/// Whether the driver lists an image format, if it lists any.
fn supports(job: Job, image: &ImageDesc, format: ImageFormat) -> bool {
    let Some(context) = job.call.first(Class::Context).and_then(|context| context.twin.get())
    else {
        return true;
    };
    let access = Some(job.call.named("flags") as i64 & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY))
        .filter(|&access| access != 0)
        .unwrap_or(CL_MEM_READ_WRITE);
    let (mut formats, mut count) = ([ImageFormat::default(); 1024], 0u32);
    let args = [
        context.handle,
        access as u64,
        image.image_type.into(),
        formats.len() as u64,
        output(formats.as_mut_bytes()),
        output(&mut count),
    ];
    // SAFETY: the context is live, and the array has the room given.
    let status = unsafe { job.platform().status(Id::clGetSupportedImageFormats, &args) };
    status != CL_SUCCESS || formats.contains(&format)
}

fn describe(image: &ImageDesc, format: ImageFormat) -> String {
    let name = |value: u32| {
        let mut all = names::SETS.iter().flat_map(|set| set.values);
        all.find(|known| known.0 == i64::from(value))
            .map_or(format!("{value:#x}"), |known| known.1.into())
    };
    format!(
        "the image format {} {} for {}",
        name(format.order),
        name(format.data_type),
        name(image.image_type)
    )
}

/// Why a call that succeeded on the recorded device has failed on another, if a feature explains it.
pub(super) fn after(job: Job, status: i64, log: &[u8], contents: Contents) -> Option<String> {
    let (call, recorded, ours) = (job.call, job.target.recorded, &job.target.device.answers);
    let limit = |what: String, param: u32, needed: u64| {
        let name = find(param.into()).map_or("", |info| info.0);
        (needed > ours.number(param)).then(|| {
            format!(
                "{what} (its {name} is {}, and the recorded device's {})",
                ours.number(param),
                recorded.number(param)
            )
        })
    };
    let memory = call.created().first().and_then(|object| object.memory());
    match call.signature.op {
        Op::Build | Op::Program => {
            let made = call
                .created()
                .first()
                .and_then(|object| object.program())
                .map(|program| (**program.recipe.borrow()).clone());
            language(&call.recipe(contents).or(made)?, log, recorded, ours)
        }
        Op::SubBuffer if status == CL_MISALIGNED_SUB_BUFFER_OFFSET => {
            let origin = memory?.within.as_ref()?.1;
            Some(format!(
                "a sub-buffer at offset {origin} (its CL_DEVICE_MEM_BASE_ADDR_ALIGN is {} bits)",
                ours.number(CL_DEVICE_MEM_BASE_ADDR_ALIGN)
            ))
        }
        Op::Memory | Op::SvmAlloc | Op::Import => {
            let memory = memory?;
            let sides = memory.image.into_iter().flat_map(|(image, _)| {
                let params = match image.image_type.into() {
                    CL_MEM_OBJECT_IMAGE3D => [
                        CL_DEVICE_IMAGE3D_MAX_WIDTH,
                        CL_DEVICE_IMAGE3D_MAX_HEIGHT,
                        CL_DEVICE_IMAGE3D_MAX_DEPTH,
                    ],
                    _ => [
                        CL_DEVICE_IMAGE2D_MAX_WIDTH,
                        CL_DEVICE_IMAGE2D_MAX_HEIGHT,
                        CL_DEVICE_IMAGE2D_MAX_HEIGHT,
                    ],
                };
                params.into_iter().zip(image.extent())
            });
            let too_wide = sides.into_iter().find_map(|(param, side)| {
                limit(format!("images with a side of {side} pixels"), param, side)
            });
            let unsupported = || {
                memory
                    .image
                    .filter(|_| status == CL_IMAGE_FORMAT_NOT_SUPPORTED)
                    .map(|(image, format)| describe(&image, format))
            };
            too_wide
                .or_else(|| {
                    limit(
                        format!("an allocation of {}", text::size(memory.size)),
                        CL_DEVICE_MAX_MEM_ALLOC_SIZE,
                        memory.size,
                    )
                })
                .or_else(unsupported)
        }
        Op::Launch => launch(job, status, contents, &limit),
        // An optional feature of OpenCL 3.0 has its functions all the same, and they fail so.
        _ if status == CL_INVALID_OPERATION && call.signature.since >= 20 => {
            Some(format!("support for {}", call.signature.name))
        }
        _ => None,
    }
}

fn launch(
    job: Job,
    status: i64,
    contents: Contents,
    limit: &dyn Fn(String, u32, u64) -> Option<String>,
) -> Option<String> {
    let (call, device) = (job.call, job.target.device);
    let [local, global] = ["local_work_size", "global_work_size"]
        .map(|name| ask::words(&call.bytes(name, contents)).collect::<Vec<_>>());
    let items = local.iter().copied().fold(1, u64::saturating_mul);
    let kernel = call.first(Class::Kernel)?;
    // SAFETY: the kernel and the device are live.
    let question = unsafe {
        Question::new(job.platform(), Id::clGetKernelWorkGroupInfo, kernel.twin.get()?.handle)
            .of(device.handle)
    };
    let name = kernel.kernel()?.name();
    let mut sides = local
        .iter()
        .zip(ask::words(device.answers.get(CL_DEVICE_MAX_WORK_ITEM_SIZES).unwrap_or_default()));
    let local_memory = question.get::<u64>(CL_KERNEL_LOCAL_MEM_SIZE).unwrap_or(0);
    limit(format!("work-groups of {items} items"), CL_DEVICE_MAX_WORK_GROUP_SIZE, items)
        .or_else(|| sides.find(|(side, most)| *side > most).map(|(side, most)| format!("work-groups with a side of {side} (its CL_DEVICE_MAX_WORK_ITEM_SIZES allows {most} there)")))
        .or_else(|| question.get::<u64>(CL_KERNEL_WORK_GROUP_SIZE).filter(|&most| items > most).map(|most| format!("work-groups of {items} items for {name} (its CL_KERNEL_WORK_GROUP_SIZE is {most})")))
        .or_else(|| limit(format!("{} of local memory for {name}", text::size(local_memory)), CL_DEVICE_LOCAL_MEM_SIZE, local_memory))
        .or_else(|| {
            let uneven = global.iter().zip(&local).any(|(global, local)| global.checked_rem(*local) != Some(0));
            (uneven && status == CL_INVALID_WORK_GROUP_SIZE).then(|| "non-uniform work-groups".into())
        })
}

/// An extension, feature or version of OpenCL C that the recorded device had, that this one lacks,
/// and that the source or the compiler's log mentions.
fn language(recipe: &Recipe, log: &[u8], recorded: &Answers, ours: &Answers) -> Option<String> {
    let text: &[u8] = match &*recipe.code {
        Code::Source(text) => text,
        Code::Binaries(_, Some(origin)) => return language(origin, log, recorded, ours),
        _ => &[],
    };
    let contains =
        |text: &[u8], part: &[u8]| text.windows(part.len().max(1)).any(|window| window == part);
    let features = |answers: &Answers| {
        let listed =
            ask::name_versions(answers.get(CL_DEVICE_OPENCL_C_FEATURES).unwrap_or_default())
                .map(|feature| feature.0);
        answers
            .text(CL_DEVICE_EXTENSIONS)
            .split(|&byte| byte == b' ')
            .chain(listed)
            .filter(|name| !name.is_empty())
            .map(<[u8]>::to_vec)
            .collect::<Vec<_>>()
    };
    let (had, has) = (features(recorded), features(ours));
    let missing = || had.iter().filter(|name| !has.contains(name));
    let signs: [(&[u8], &[u8]); 5] = [
        (b"cl_khr_fp64", b"double"),
        (b"cl_khr_fp16", b"half"),
        (b"cl_khr_int64_base_atomics", b"atom_"),
        (b"cl_khr_3d_image_writes", b"image3d_t"),
        (b"cl_khr_subgroups", b"sub_group"),
    ];
    let shows = |name: &[u8], text: &[u8]| {
        contains(text, name) || signs.iter().any(|sign| sign.0 == name && contains(text, sign.1))
    };
    let standard = recipe
        .options
        .split(u8::is_ascii_whitespace)
        .find_map(|option| option.strip_prefix(b"-cl-std=CL"));
    let standard = standard.filter(|version| {
        version[..] > b"1.2"[..]
            && (log.is_empty() || contains(log, b"cl-std") || ours.version(CL_DEVICE_VERSION) < 20)
    });
    let named = |text| missing().find(|name| shows(name, text)).map(text::escape);
    named(log)
        .or_else(|| standard.map(|version| format!("OpenCL C {}", text::escape(version))))
        .or_else(|| named(text))
}
