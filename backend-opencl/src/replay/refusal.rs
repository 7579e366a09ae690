//! Why a replay cannot run here.

const REMEDY: &str = if cfg!(target_os = "android") {
    "this phone may have no OpenCL, or LD_LIBRARY_PATH must name the folder of its vendor's libOpenCL.so"
} else {
    "install a loader and a driver, such as Debian's pocl-opencl-icd, and check OCL_ICD_VENDORS"
};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("no OpenCL library is installed ({0}); {REMEDY}")]
    NoLibrary(String),
    #[error("an OpenCL library is here, but cannot be loaded: {0}")]
    BadLibrary(String),
    #[error(
        "this gputape is the static build, which cannot load an OpenCL driver; use the dynamic build: aarch64-linux-android on a phone, or aarch64-unknown-linux-gnu on Linux"
    )]
    StaticBuild,
    #[error("no OpenCL driver here has a device; {REMEDY}")]
    NoDevice,
    #[error("no device matches \"{0}\"; choose from {1}")]
    UnknownDevice(String, String),
    #[error("\"{0}\" matches several devices; choose by index from {1}")]
    AmbiguousDevice(String, String),
    #[error(
        "this tape has no OpenCL calls, and its own calls are not ones that gputape can replay"
    )]
    NotOpenCl,
    #[error(
        "call {call} ({name}) needs {feature}, which {device} lacks; choose another with --device"
    )]
    Lacks { call: u64, name: &'static str, feature: String, device: String },
    #[error(
        "call {call} loads a program binary that was made for {recorded}, not for {device}, and the tape has no source for it; replay on that device, or record with the program's kernel cache empty"
    )]
    Binary { call: u64, recorded: String, device: String },
    #[error("call {call} ({name}) cannot be replayed: {cause}")]
    Cannot { call: u64, name: &'static str, cause: String },
}

impl From<Refusal> for gputape_engine::Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.to_string())
    }
}
