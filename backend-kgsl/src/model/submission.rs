//! A call that gives the GPU work, whichever ioctl or file it came from.

use gputape_ioctl::FileId;
use gputape_ioctl::host::{argument, is};
use gputape_tape::{Call, Contents};

use super::{ioctl, list, took_effect};
use crate::kinds;
use crate::uapi::*;

#[derive(Clone, Default)]
pub struct Submission {
    pub file: FileId,
    /// Whether it went through SUBMIT_COMMANDS, which is all that an old kernel has.
    pub is_old: bool,
    /// `None` in an imported file.
    pub context: Option<u32>,
    pub flags: u64,
    /// The timestamp that the caller gave, which only some contexts use.
    pub given: u32,
    pub commands: Vec<CommandObject>,
    pub objects: Vec<CommandObject>,
    pub waits: Vec<Wait>,
}

impl CommandObject {
    pub fn dwords(&self) -> u32 {
        (self.size / 4).try_into().unwrap_or(u32::MAX)
    }
}

impl Submission {
    pub fn is_made_by(call: &Call) -> bool {
        let submits = matches!(ioctl(call), Some(Ioctl::GPU_COMMAND | Ioctl::SUBMIT_COMMANDS));
        (submits || is(&call.entry, &kinds::RD_COMMANDS)) && took_effect(call)
    }

    /// What a call asked for, whether or not the driver took it.
    pub fn of(call: &Call, contents: Contents) -> Option<Submission> {
        let entry = &call.entry;
        let mut this = Submission { file: FileId(entry.word(0)), ..Submission::default() };
        if is(entry, &kinds::RD_COMMANDS) {
            let (gpuaddr, size) = (entry.word(1), entry.word(2).saturating_mul(4));
            let flags = list_flags::IB;
            this.commands.push(CommandObject { gpuaddr, size, flags, ..Default::default() });
            return Some(this);
        }
        match ioctl(call)? {
            Ioctl::GPU_COMMAND => {
                let it: GpuCommand = argument(entry, contents);
                (this.context, this.flags, this.given) =
                    (Some(it.context_id), it.flags, it.timestamp);
                (this.commands, this.objects) = (list(call, 2, contents), list(call, 3, contents));
            }
            Ioctl::SUBMIT_COMMANDS => {
                let it: SubmitCommands = argument(entry, contents);
                (this.context, this.flags) = (Some(it.context_id), it.flags.into());
                (this.given, this.is_old) = (it.timestamp, true);
                list(call, 2, contents).into_iter().for_each(|entry| this.add_descriptor(entry));
            }
            _ => return None,
        }
        this.waits = list(call, 0, contents);
        Some(this)
    }

    fn add_descriptor(&mut self, entry: IbDescriptor) {
        let is_object =
            self.flags & submit_flags::MEMLIST != 0 && entry.ctrl & ibdesc_ctrl::MEMLIST != 0;
        let (list, flags) = match (is_object, entry.ctrl & ibdesc_ctrl::PROFILING_BUFFER != 0) {
            (false, _) => (&mut self.commands, list_flags::IB),
            (true, false) => (&mut self.objects, list_flags::MEMOBJ),
            (true, true) => (&mut self.objects, list_flags::MEMOBJ | list_flags::PROFILE),
        };
        let (gpuaddr, size) = (entry.gpuaddr, entry.sizedwords.saturating_mul(4));
        list.push(CommandObject { gpuaddr, size, flags, ..Default::default() });
    }

    /// Its lists as SUBMIT_COMMANDS takes them.
    pub fn descriptors(&self) -> Vec<IbDescriptor> {
        let descriptor = |entry: &CommandObject| {
            let bit = |flag, ctrl| if entry.flags & flag != 0 { ctrl } else { 0 };
            let ctrl = bit(list_flags::MEMOBJ, ibdesc_ctrl::MEMLIST)
                | bit(list_flags::PROFILE, ibdesc_ctrl::PROFILING_BUFFER);
            let (gpuaddr, sizedwords) = (entry.gpuaddr, entry.size / 4);
            IbDescriptor { gpuaddr, sizedwords, ctrl, ..Default::default() }
        };
        self.commands.iter().chain(&self.objects).map(descriptor).collect()
    }

    fn runs(&self) -> bool {
        self.flags & (submit_flags::MARKER | submit_flags::SYNC) == 0
    }

    /// The command buffers that the GPU is given.
    pub fn buffers(&self) -> impl Iterator<Item = &CommandObject> {
        self.commands.iter().filter(|_| self.runs())
    }

    /// The entry that the driver writes times to.
    pub fn profile(&self) -> Option<&CommandObject> {
        let found = self.objects.iter().find(|entry| entry.flags & list_flags::PROFILE != 0);
        found.filter(|_| self.runs() && self.flags & submit_flags::PROFILING != 0)
    }
}
