//! Builds a program from its recipe, with its headers from the tape and not from the disk.

use std::path::Path;

use gputape_runtime::sys::Errno;
use zerocopy::IntoBytes;

use super::headers;
use super::issue::Issue;
use super::library::Platform;
use crate::api::Id;
use crate::api::ask::{self, Api, Question, input};
use crate::api::info::*;
use crate::api::names::*;
use crate::model::{Code, Recipe};

pub(crate) enum Failure {
    /// With what the compiler said.
    Status(i64, Vec<u8>),
    /// The tape has no source for it.
    OnlyBinary,
    Lacks(Id),
    Cannot(String),
}

impl From<i64> for Failure {
    fn from(status: i64) -> Failure {
        Failure::Status(status, Vec::new())
    }
}

/// Runs a build. One that fails because the driver's own files found the disk full says nothing of the driver.
pub(super) fn with_room(build: impl FnOnce() -> i64) -> Result<i64, String> {
    Errno(0).restore();
    match (build(), Errno::get().0) {
        (..CL_SUCCESS, errno @ (libc::ENOSPC | libc::EDQUOT)) => Err(format!(
            "the driver cannot write its cache or its working files: {}",
            gputape_tape::text::cause(&std::io::Error::from_raw_os_error(errno))
        )),
        (status, _) => Ok(status),
    }
}

pub(crate) struct Builder<'a> {
    pub platform: &'static Platform,
    /// A live context.
    pub context: u64,
    pub scratch: &'a Path,
}

impl Builder<'_> {
    fn blank(&self, id: Id) -> Result<Issue, Failure> {
        let mut issue =
            Issue::blank(self.platform.equivalent(id.signature()).ok_or(Failure::Lacks(id))?);
        // SAFETY: the context is live.
        unsafe { issue.set("context", self.context) };
        Ok(issue)
    }

    /// Loads a binary that this driver made, unless it is for another device.
    pub fn load(&self, device: u64, binary: &[u8], options: &[u8]) -> Option<Made> {
        let (mut create, mut build) = self
            .blank(Id::clCreateProgramWithBinary)
            .ok()
            .zip(self.blank(Id::clBuildProgram).ok())?;
        give_strings(&mut create, "binaries", &[Some(binary).filter(|binary| !binary.is_empty())?]);
        // SAFETY: the device and the program are live.
        unsafe {
            create.set_array("device_list", device.as_bytes());
            let made = Made::by(self.platform, create).ok()?;
            build.set("program", made.1);
            build.set_array("options", options);
            (build.run(self.platform) == CL_SUCCESS).then_some(made)
        }
    }

    /// Follows a recipe from its start, for every device of the context.
    pub fn build(&self, recipe: &Recipe) -> Result<Made, Failure> {
        let (platform, context) = (self.platform, self.context);
        let (text, options) = headers::write(self.scratch, recipe).map_err(Failure::Cannot)?;
        let made = match &*recipe.code {
            Code::Source(original) => {
                Made::from_source(platform, context, text.as_ref().unwrap_or(original))?
            }
            Code::Binaries(_, Some(origin)) => return self.build(origin),
            Code::Binaries(_, None) => return Err(Failure::OnlyBinary),
            Code::Il(il) => {
                let mut issue = self.blank(Id::clCreateProgramWithIL)?;
                // SAFETY: plain bytes.
                unsafe { issue.set_array("il", il) };
                Made::by(platform, issue)?
            }
            Code::BuiltIn(names) => {
                let mut issue = self.blank(Id::clCreateProgramWithBuiltInKernels)?;
                // SAFETY: the context is live, and its devices come from the driver.
                unsafe {
                    let devices = Question::new(platform, Id::clGetContextInfo, context)
                        .bytes(CL_CONTEXT_DEVICES);
                    issue.set_array("device_list", &devices.unwrap_or_default());
                    issue.set_array("kernel_names", names);
                }
                let made = Made::by(platform, issue)?;
                // SAFETY: the program is live. Some drivers want this build, and the others refuse it.
                unsafe { platform.call(Id::clBuildProgram, &[made.1]) };
                return Ok(made);
            }
            Code::Linked(recipes) => {
                let parts =
                    recipes.iter().map(|part| self.build(part)).collect::<Result<Vec<_>, _>>()?;
                let mut issue = self.blank(Id::clLinkProgram)?;
                // SAFETY: the parts are live until the link is over.
                unsafe {
                    issue.set_array(
                        "input_programs",
                        parts.iter().map(Made::handle).collect::<Vec<_>>().as_bytes(),
                    );
                    issue.set_array("options", &options);
                }
                return Ok(Made::by(platform, issue)?);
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
        let mut issue = self.blank(if recipe.compiled_only {
            Id::clCompileProgram
        } else {
            Id::clBuildProgram
        })?;
        let headers =
            recipe.headers.iter().map(|header| Made::from_source(platform, context, &header.text));
        let headers = headers.collect::<Result<Vec<_>, _>>()?;
        let names: Vec<_> =
            recipe.headers.iter().map(|header| [&header.path[..], b"\0"].concat()).collect();
        // SAFETY: the programs and the names are live until the build is over.
        unsafe {
            issue.set("program", made.1);
            issue.set_array("options", &options);
            if !headers.is_empty() {
                issue.set_array(
                    "input_headers",
                    headers.iter().map(Made::handle).collect::<Vec<_>>().as_bytes(),
                );
                issue.set_array(
                    "header_include_names",
                    names.iter().map(|name| input(&name[..])).collect::<Vec<_>>().as_bytes(),
                );
            }
        }
        match with_room(|| issue.run(platform)).map_err(Failure::Cannot)? {
            CL_SUCCESS => Ok(made),
            status => Err(Failure::Status(status, build_log(platform, made.1))),
        }
    }
}

/// A real program, of which we hold one reference.
pub(crate) struct Made(pub(super) &'static Platform, pub(super) u64);

impl Drop for Made {
    fn drop(&mut self) {
        // SAFETY: this is our own reference.
        unsafe { self.0.call(Id::clReleaseProgram, &[self.1]) };
    }
}

impl Made {
    pub fn handle(&self) -> u64 {
        self.1
    }

    /// Runs a call that makes a program.
    fn by(platform: &'static Platform, mut issue: Issue) -> Result<Made, i64> {
        match issue.run(platform) {
            CL_SUCCESS => Ok(Made(platform, issue.result)),
            status => Err(status),
        }
    }

    pub(super) fn from_source(
        platform: &'static Platform,
        context: u64,
        text: &[u8],
    ) -> Result<Made, i64> {
        let mut issue = Issue::blank(Id::clCreateProgramWithSource.signature());
        // SAFETY: callers pass a live context.
        unsafe { issue.set("context", context) };
        let text = [text, b"\0"].concat();
        give_strings(&mut issue, "strings", &[&text[..text.len() - 1]]);
        Made::by(platform, issue)
    }
}

/// Points an array of strings at `parts`, which the caller keeps until the call is over. An empty
/// one has a zero after it, since a length of zero means that the string has to be measured.
pub(super) fn give_strings(issue: &mut Issue, name: &str, parts: &[&[u8]]) {
    let pointers: Vec<_> =
        parts.iter().map(|part| input(if part.is_empty() { &[0u8][..] } else { part })).collect();
    let lengths: Vec<_> = parts.iter().map(|part| part.len() as u64).collect();
    // SAFETY: each pointer has its length, and setting the lengths also sets the count.
    unsafe {
        issue.set_array(name, pointers.as_bytes());
        issue.set_array("lengths", lengths.as_bytes());
    }
}

pub(super) fn build_log(platform: &Platform, program: u64) -> Vec<u8> {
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
