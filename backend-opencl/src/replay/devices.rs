//! The devices of this machine, and which of them stands for each recorded one.

use gputape_engine::Devices;
use gputape_tape::text;

use super::library::{Library, Platform};
use super::survey::Survey;
use super::{Refusal, lacks};
use crate::api::ask::{self, Answers};
use crate::api::info::*;
use crate::api::names::*;
use crate::api::vendors;

pub struct Machine {
    pub devices: Vec<Device>,
}

pub struct Device {
    /// What `--device` calls it.
    pub index: usize,
    pub answers: Answers,
    pub(crate) handle: u64,
    pub(crate) platform: &'static Platform,
}

/// A recorded device and its stand-in.
pub(super) struct Target<'a> {
    pub process: u32,
    pub handle: u64,
    pub recorded: &'a Answers,
    pub device: &'a Device,
    /// Whether they are the same model with the same driver.
    pub same: bool,
}

/// A device's name and its driver's.
pub fn title(answers: &Answers) -> String {
    let [device, platform, driver] = [CL_DEVICE_NAME, CL_PLATFORM_NAME, CL_DRIVER_VERSION]
        .map(|param| text::escape(answers.text(param).trim_ascii()));
    format!("{device} ({platform} {driver})")
}

/// Sums up some devices, each with the recorded one that it stands for.
pub(crate) fn describe<'a>(pairs: impl Iterator<Item = (&'a Device, &'a Answers)>) -> Devices {
    let mut devices =
        Devices { are_recorded: true, can_fill: true, parts: 1, ..Devices::default() };
    for (device, recorded) in pairs {
        let title = format!("device {}, {}", device.index, device.title());
        if !devices.titles.contains(&title) {
            devices.titles.push(title);
        }
        devices.are_recorded &= device.is_same(recorded);
        devices.are_unlike |= device.answers.get(CL_DEVICE_TYPE) != recorded.get(CL_DEVICE_TYPE);
    }
    devices
}

impl Device {
    /// Whether a context's property is a [hint](vendors::is_hint) that this device knows.
    pub(crate) fn takes_hint(&self, key: u64) -> bool {
        let is_for_speed = key == u64::from(CL_CONTEXT_PERF_HINT_QCOM);
        let extension = if is_for_speed { "cl_qcom_perf_hint" } else { "cl_qcom_priority_hint" };
        vendors::is_hint(key)
            && lacks::lists(&self.answers, CL_DEVICE_EXTENSIONS, extension.as_bytes())
    }

    pub fn title(&self) -> String {
        title(&self.answers)
    }

    pub fn text(&self, param: u32) -> String {
        text::escape(self.answers.text(param).trim_ascii())
    }

    pub fn kind(&self) -> &'static str {
        let kinds = [
            (CL_DEVICE_TYPE_CPU, "CPU"),
            (CL_DEVICE_TYPE_GPU, "GPU"),
            (CL_DEVICE_TYPE_ACCELERATOR, "accelerator"),
        ];
        let flags = self.answers.number(CL_DEVICE_TYPE) as i64;
        kinds.into_iter().find(|kind| flags & kind.0 != 0).map_or("custom", |kind| kind.1)
    }

    /// Whether it is the same model as the recorded one, with the same driver.
    pub fn is_same(&self, recorded: &Answers) -> bool {
        self.likeness(recorded)[..4] == [true; 4]
    }

    pub(crate) fn has_same_driver(&self, recorded: &Answers) -> bool {
        [CL_PLATFORM_VERSION, CL_DRIVER_VERSION]
            .iter()
            .all(|&param| recorded.get(param) == self.answers.get(param))
    }

    /// Higher for a device that is more like the recorded one.
    fn likeness(&self, recorded: &Answers) -> [bool; 6] {
        let params = [
            CL_DEVICE_NAME,
            CL_PLATFORM_NAME,
            CL_DRIVER_VERSION,
            CL_PLATFORM_VERSION,
            CL_DEVICE_TYPE,
            CL_DEVICE_VENDOR,
        ];
        params.map(|param| self.answers.get(param) == recorded.get(param))
    }
}

impl Machine {
    /// Loads the system's OpenCL library for the rest of the process.
    pub fn open() -> Result<Machine, Refusal> {
        let library: &Library = Box::leak(Box::new(Library::open()?));
        let mut devices = Vec::new();
        // SAFETY: every platform and device comes from the loader's own lists.
        unsafe {
            for platform in ask::enumerate(library, None) {
                let handles = ask::enumerate(library, Some(platform));
                let answers: Vec<_> =
                    handles.iter().map(|&device| ask::describe_device(library, device)).collect();
                let platform: &Platform =
                    Box::leak(Box::new(Platform::new(library, platform, &answers)));
                for (handle, answers) in handles.into_iter().zip(answers) {
                    devices.push(Device { index: devices.len(), answers, handle, platform });
                }
            }
        }
        if devices.is_empty() { Err(Refusal::NoDevice) } else { Ok(Machine { devices }) }
    }

    /// The device that the user asked for.
    fn find(&self, wanted: &str) -> Result<&Device, Refusal> {
        if let Some(device) = wanted.parse().ok().and_then(|index: usize| self.devices.get(index)) {
            return Ok(device);
        }
        let lower = wanted.to_lowercase();
        // A short number that is no index should not match a version or a model number by chance.
        let is_index = wanted.len() < 3 && wanted.bytes().all(|byte| byte.is_ascii_digit());
        let names = |device: &Device| {
            format!("{} {}", device.title(), device.text(CL_PLATFORM_VERSION)).to_lowercase()
        };
        let found: Vec<_> = self
            .devices
            .iter()
            .filter(|device| !is_index && names(device).contains(&lower))
            .collect();
        let list = |devices: &[&Device]| {
            devices
                .iter()
                .map(|device| format!("{}: {}", device.index, device.title()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        match found[..] {
            [] => Err(Refusal::UnknownDevice(
                text::escape(wanted),
                list(&self.devices.iter().collect::<Vec<_>>()),
            )),
            [first, ..] if found.iter().all(|other| other.title() == first.title()) => Ok(first),
            _ => Err(Refusal::AmbiguousDevice(text::escape(wanted), list(&found))),
        }
    }

    /// The device that the user asked for, or else the first of those most like the recorded one.
    pub fn pick(&self, recorded: &Answers, wanted: Option<&str>) -> Result<&Device, Refusal> {
        let alike = self.devices.iter().rev().max_by_key(|device| device.likeness(recorded));
        wanted.map_or(alike.ok_or(Refusal::NoDevice), |wanted| self.find(wanted))
    }

    /// Gives each device that the program used a stand-in. Devices of one platform stay on one.
    pub(super) fn choose<'a>(
        &'a self,
        survey: &'a Survey,
        wanted: Option<&str>,
    ) -> Result<Vec<Target<'a>>, Refusal> {
        let wanted = wanted.map(|wanted| self.find(wanted)).transpose()?;
        let any_used = survey.devices.iter().any(|device| device.used);
        let mut targets: Vec<Target> = Vec::new();
        for (position, recorded) in
            survey.devices.iter().enumerate().filter(|(_, device)| device.used || !any_used)
        {
            let answers = &recorded.answers;
            let is_sibling = |process, other: &Answers| {
                process == recorded.process
                    && other.get(CL_DEVICE_PLATFORM) == answers.get(CL_DEVICE_PLATFORM)
            };
            let platform = targets
                .iter()
                .find(|target| is_sibling(target.process, target.recorded))
                .map(|target| target.device.platform.handle);
            let candidates = self.devices.iter().filter(|device| {
                platform.is_none_or(|platform| device.platform.handle == platform)
            });
            let best = candidates.clone().map(|device| device.likeness(answers)).max();
            let alike: Vec<_> =
                candidates.filter(|device| Some(device.likeness(answers)) == best).collect();
            // The second of two equal cards stands for the second.
            let earlier = survey.devices[..position].iter().filter(|other| {
                is_sibling(other.process, &other.answers) && title(&other.answers) == title(answers)
            });
            let device = wanted.unwrap_or(alike[earlier.count() % alike.len()]);
            let same = device.is_same(answers);
            targets.push(Target {
                process: recorded.process,
                handle: recorded.handle,
                recorded: answers,
                device,
                same,
            });
        }
        Ok(targets)
    }
}
