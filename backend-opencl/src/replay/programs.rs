//! Creates and builds programs, with their headers from the tape and not from the disk.

use std::collections::HashSet;

use gputape_core::record::Data;
use zerocopy::IntoBytes;

use super::devices::title;
use super::pass::{Job, Pass, Stop};
use super::recipe::{Builder, Failure, Made, build_log, give_strings, with_room};
use super::{Refusal, headers};
use crate::api::ask::{Api, input};
use crate::api::geometry::Arguments;
use crate::api::names::*;
use crate::api::{Class, Id};
use crate::model::{self, Code, Object};

#[derive(Default)]
pub(super) struct Programs {
    /// The serials of those that were built from source in place of a binary, and need no build.
    prebuilt: HashSet<u64>,
    /// What the compiler said about the last build that failed.
    pub last_log: Vec<u8>,
}

impl Programs {
    pub fn forget(&mut self, program: &Object) {
        self.prebuilt.remove(&program.serial);
    }
}

impl Made {
    /// Hands the program over to the tape, with as many references as it has there.
    fn adopt(self, job: Job, object: &Object) {
        for _ in 0..object.references.get().max(1) {
            // SAFETY: we hold the program, and the old twin has as many references as are dropped.
            unsafe {
                self.0.call(Id::clRetainProgram, &[self.1]);
                if let Some(old) = object.twin.get() {
                    self.0.call(Id::clReleaseProgram, &[old.handle]);
                }
            }
        }
        object.twin.set(job.twin(self.1));
    }
}

fn context_of(object: &Object) -> Result<u64, Stop> {
    Ok(object
        .owner(Class::Context)
        .and_then(|context| context.twin.get())
        .ok_or(Stop::Orphan)?
        .handle)
}

impl Pass<'_> {
    pub fn program(&mut self, job: Job) -> Result<i64, Stop> {
        let call = job.call;
        let name = match call.signature.id {
            Id::clCreateProgramWithBinary if call.succeeded() => return self.binary(job),
            Id::clCreateProgramWithBinary => "binaries",
            _ => "strings",
        };
        let mut issue = self.issue(job)?;
        let data = call.signature.index(name).map_or(Data::Null, |index| call.data(index));
        let joined = self.contents().read(data)?;
        if name == "binaries" && data != Data::Null {
            let binaries = model::split(&joined, &call.bytes("lengths", self.contents()));
            if binaries.is_empty() || binaries.len() as u64 != call.named("num_devices") {
                return Err(Stop::Pointless);
            }
            give_strings(&mut issue, name, &binaries);
        } else if data != Data::Null {
            give_strings(&mut issue, name, &[&joined[..]][..usize::from(call.named("count") != 0)]);
        }
        Ok(self.run_issue(job, &mut issue))
    }

    /// Loads binaries on the driver that made them, and builds their source on any other.
    fn binary(&mut self, job: Job) -> Result<i64, Stop> {
        let (call, target) = (job.call, job.target);
        let object = call.created().first().ok_or(Stop::Pointless)?;
        let recipe = object.program().ok_or(Stop::Pointless)?.recipe.borrow().clone();
        let Code::Binaries(binaries, origin) = &*recipe.code else { return Err(Stop::Pointless) };
        // A driver can tell whether its own binary suits a device. Another's may crash it.
        let same_driver = target.device.has_same_driver(target.recorded);
        let mut issue = self.issue(job)?;
        if target.same || same_driver && origin.is_none() {
            let parts: Vec<_> = binaries
                .iter()
                .take(issue.get("num_devices") as usize)
                .map(Vec::as_slice)
                .collect();
            give_strings(&mut issue, "binaries", &parts);
            let status = self.run_issue(job, &mut issue);
            if status == CL_SUCCESS || target.same {
                return Ok(status);
            }
        }
        let refusal = || {
            Stop::Refused(Refusal::Binary {
                call: call.index,
                recorded: title(target.recorded),
                device: target.device.title(),
            })
        };
        let builder = Builder {
            platform: job.platform(),
            context: context_of(object)?,
            scratch: &self.options.scratch,
        };
        let made = match builder.build(origin.as_ref().ok_or_else(refusal)?) {
            Ok(made) => made,
            Err(Failure::Status(status, log)) => {
                self.programs.last_log = log;
                return Ok(status);
            }
            Err(Failure::OnlyBinary) => {
                return Err(Stop::Lacks("a program binary of the recorded device's".into()));
            }
            Err(Failure::Lacks(id)) => {
                return Err(Stop::Lacks(super::lacks::function(id.signature())));
            }
            Err(Failure::Cannot(cause)) => return Err(Stop::Cannot(cause)),
        };
        made.adopt(job, object);
        self.programs.prebuilt.insert(object.serial);
        self.counts.rebuilt_binaries += 1;
        Ok(CL_SUCCESS)
    }

    pub fn build(&mut self, job: Job) -> Result<i64, Stop> {
        let (call, platform) = (job.call, job.platform());
        let program = call.object(0).filter(|object| object.class == Class::Program);
        if program.is_some_and(|program| self.programs.prebuilt.contains(&program.serial)) {
            return Ok(call.status().unwrap_or(CL_SUCCESS));
        }
        let mut issue = self.issue(job)?;
        if let (Some(program), Some(recipe)) =
            (program, call.recipe(self.contents()).filter(|_| call.reached_compiler()))
            && let (Some(text), options) =
                headers::write(&self.options.scratch, &recipe).map_err(Stop::Cannot)?
        {
            let made = Made::from_source(platform, context_of(program)?, &text);
            let made = made.map_err(|status| {
                Stop::Cannot(format!("its source was refused with status {status}"))
            })?;
            // SAFETY: the tape is about to hold the new program.
            unsafe {
                issue.set("program", made.1);
                issue.set_array("options", &options);
            }
            made.adopt(job, program);
        }
        let names = call
            .signature
            .index("header_include_names")
            .map(|index| call.data(index))
            .filter(|names| *names != Data::Null);
        let names = [&self.contents().read(names.unwrap_or(Data::Null))?[..], b"\0"].concat();
        let pointers: Vec<_> = names.split_inclusive(|&byte| byte == 0).map(input).collect();
        let asynchronous = call.named("pfn_notify") != 0;
        // SAFETY: each name ends with a zero, and there are as many as the call says.
        unsafe {
            if call
                .signature
                .index("header_include_names")
                .is_some_and(|index| call.data(index) != Data::Null)
            {
                let given = pointers
                    .get(..call.named("num_input_headers") as usize)
                    .ok_or(Stop::Pointless)?;
                issue.set_array("header_include_names", given.as_bytes());
            }
            // Built here and now, so that it is over before whatever the program did next.
            if asynchronous {
                issue.set("pfn_notify", 0);
                issue.set("user_data", 0);
            }
        }
        let status = with_room(|| self.run_issue(job, &mut issue)).map_err(Stop::Cannot)?;
        let failed = matches!(
            status,
            CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE
        );
        let built = if call.signature.id == Id::clLinkProgram {
            issue.result
        } else {
            issue.get("program")
        };
        self.programs.last_log =
            if failed && built != 0 { build_log(platform, built) } else { Vec::new() };
        // With a callback, a driver may return success and report the failure later.
        Ok(if failed && asynchronous && job.target.same {
            call.status().unwrap_or(status)
        } else {
            status
        })
    }
}
