//! Creates and builds programs, with their headers from the tape and not from the disk.

use std::collections::HashSet;

use gputape_core::record::Data;
use zerocopy::IntoBytes;

use super::devices::title;
use super::issue::Issue;
use super::library::Platform;
use super::pass::{Job, Pass, Stop};
use super::{Refusal, headers};
use crate::api::ask::{self, Api, Question, input};
use crate::api::geometry::Arguments;
use crate::api::info::*;
use crate::api::names::*;
use crate::api::{Class, Id};
use crate::model::{self, Code, Object, Recipe};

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

/// A real program, of which we hold one reference.
struct Made(&'static Platform, u64);

impl Drop for Made {
    fn drop(&mut self) {
        // SAFETY: this is our own reference.
        unsafe { self.0.call(Id::clReleaseProgram, &[self.1]) };
    }
}

impl Made {
    /// Runs a call that makes a program.
    fn by(platform: &'static Platform, mut issue: Issue) -> Result<Made, i64> {
        match issue.run(platform) {
            CL_SUCCESS => Ok(Made(platform, issue.result)),
            status => Err(status),
        }
    }

    fn from_source(platform: &'static Platform, context: u64, text: &[u8]) -> Result<Made, i64> {
        let mut issue = Issue::blank(Id::clCreateProgramWithSource.signature());
        // SAFETY: callers pass a live context.
        unsafe { issue.set("context", context) };
        let text = [text, b"\0"].concat();
        give_strings(&mut issue, "strings", &[&text[..text.len() - 1]]);
        Made::by(platform, issue)
    }

    /// Hands the program over to the tape, with as many references as it has there.
    fn adopt(self, job: Job, object: &Object) {
        for _ in 0..object.references.get().max(1) {
            // SAFETY: we hold the program, and the old twin has as many references as are dropped.
            unsafe {
                self.0.call(Id::clRetainProgram, &[self.1]);
                object.twin.get().map(|old| self.0.call(Id::clReleaseProgram, &[old.handle]));
            }
        }
        object.twin.set(job.twin(self.1));
    }
}

/// Points an array of strings at `parts`, which the caller keeps until the call is over. An empty
/// one has a zero after it, since a length of zero means that the string has to be measured.
fn give_strings(issue: &mut Issue, name: &str, parts: &[&[u8]]) {
    let pointers: Vec<_> =
        parts.iter().map(|part| input(if part.is_empty() { &[0u8][..] } else { part })).collect();
    let lengths: Vec<_> = parts.iter().map(|part| part.len() as u64).collect();
    // SAFETY: each pointer has its length, and setting the lengths also sets the count.
    unsafe {
        issue.set_array(name, pointers.as_bytes());
        issue.set_array("lengths", lengths.as_bytes());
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
        let same_driver = [CL_PLATFORM_VERSION, CL_DRIVER_VERSION]
            .iter()
            .all(|&param| target.recorded.get(param) == target.device.answers.get(param));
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
        let made =
            match self.rebuild(job, context_of(object)?, origin.as_ref().ok_or_else(refusal)?)? {
                Ok(made) => made,
                Err(status) => return Ok(status),
            };
        made.adopt(job, object);
        self.programs.prebuilt.insert(object.serial);
        self.tally.rebuilt_binaries += 1;
        Ok(CL_SUCCESS)
    }

    /// Follows a recipe from its start, for every device of the context.
    fn rebuild(
        &mut self,
        job: Job,
        context: u64,
        recipe: &Recipe,
    ) -> Result<Result<Made, i64>, Stop> {
        macro_rules! or_status {
            ($made:expr) => {
                match $made {
                    Ok(made) => made,
                    Err(status) => return Ok(Err(status)),
                }
            };
        }
        let platform = job.platform();
        let blank = |id: Id| {
            let mut issue = Issue::blank(
                platform
                    .equivalent(id.signature())
                    .ok_or_else(|| Stop::Lacks(super::lacks::function(id.signature())))?,
            );
            // SAFETY: callers pass a live context.
            unsafe { issue.set("context", context) };
            Ok::<_, Stop>(issue)
        };
        let (text, options) = headers::write(self.scratch, recipe)?;
        let made = match &*recipe.code {
            Code::Source(original) => {
                or_status!(Made::from_source(platform, context, text.as_ref().unwrap_or(original)))
            }
            Code::Binaries(_, Some(origin)) => return self.rebuild(job, context, origin),
            Code::Il(il) => {
                let mut issue = blank(Id::clCreateProgramWithIL)?;
                // SAFETY: plain bytes.
                unsafe { issue.set_array("il", il) };
                or_status!(Made::by(platform, issue))
            }
            Code::Linked(recipes) => {
                let mut parts = Vec::new();
                for part in recipes {
                    parts.push(or_status!(self.rebuild(job, context, part)?));
                }
                let mut issue = blank(Id::clLinkProgram)?;
                // SAFETY: the parts are live until the link is over.
                unsafe {
                    issue.set_array(
                        "input_programs",
                        parts.iter().map(|part| part.1).collect::<Vec<_>>().as_bytes(),
                    );
                    issue.set_array("options", &options);
                }
                return Ok(Made::by(platform, issue));
            }
            Code::Binaries(_, None) | Code::BuiltIn(_) => {
                return Err(Stop::Lacks("a program binary of the recorded device's".into()));
            }
        };
        for (id, value) in &recipe.constants {
            // SAFETY: the program is live, and the value has that length.
            unsafe {
                platform.call(
                    Id::clSetProgramSpecializationConstant,
                    &[made.1, *id, value.len() as u64, input(&value[..])],
                )
            };
        }
        let mut issue =
            blank(if recipe.compiled_only { Id::clCompileProgram } else { Id::clBuildProgram })?;
        let headers = or_status!(
            recipe
                .headers
                .iter()
                .map(|header| Made::from_source(platform, context, &header.text))
                .collect::<Result<Vec<_>, _>>()
        );
        let names: Vec<_> =
            recipe.headers.iter().map(|header| [&header.path[..], b"\0"].concat()).collect();
        // SAFETY: the programs and the names are live until the build is over.
        unsafe {
            issue.set("program", made.1);
            issue.set_array("options", &options);
            if !headers.is_empty() {
                issue.set_array(
                    "input_headers",
                    headers.iter().map(|header| header.1).collect::<Vec<_>>().as_bytes(),
                );
                issue.set_array(
                    "header_include_names",
                    names.iter().map(|name| input(&name[..])).collect::<Vec<_>>().as_bytes(),
                );
            }
        }
        Ok(match issue.run(platform) {
            CL_SUCCESS => Ok(made),
            status => {
                self.programs.last_log = build_log(platform, made.1);
                Err(status)
            }
        })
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
            && let (Some(text), options) = headers::write(self.scratch, &recipe)?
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
        let status = self.run_issue(job, &mut issue);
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

fn build_log(platform: &Platform, program: u64) -> Vec<u8> {
    // SAFETY: callers pass a live program, and its devices come from the driver.
    unsafe {
        let devices = Question::new(platform, Id::clGetProgramInfo, program)
            .bytes(CL_PROGRAM_DEVICES)
            .unwrap_or_default();
        let log = |device| {
            Question::new(platform, Id::clGetProgramBuildInfo, program)
                .of(device)
                .text(CL_PROGRAM_BUILD_LOG)
        };
        ask::words(&devices).filter_map(log).find(|log| !log.is_empty()).unwrap_or_default()
    }
}
