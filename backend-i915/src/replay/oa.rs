//! The OA unit's reports, through an `i915_perf` stream.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use gputape_tape::text;

use super::node::{self, Node};
use crate::driver::Ask;

/// 36 A counters, 8 B, 8 C, and the GPU's clock.
pub const OA_COUNTERS: usize = 53;

const PERF_OPEN: u64 = 0x4010_6476;
const CLOSE_ON_EXEC_AND_NONBLOCK: u32 = 3;
const SAMPLE_OA: u64 = 2;
const METRICS_SET: u64 = 3;
const FORMAT: u64 = 4;
const EXPONENT: u64 = 5;
const A32U40_A4U32_B8_C8: u64 = 10;
/// A report every 2^13 ticks, which is about 0.5 ms. The kernel's 16 MiB then last half a minute.
const PERIOD: u64 = 12;

const SAMPLE: u32 = 1;
const HEADER_LEN: usize = 8;
const REPORT_LEN: usize = 256;
const PATIENCE: Duration = Duration::from_secs(2);

#[repr(C)]
struct Open {
    flags: u32,
    count: u32,
    properties: u64,
}

/// A device that has been opened for its counters.
pub struct Observed(Node);

impl std::fmt::Display for Observed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Observed {
    pub fn open(choice: Option<&str>) -> Result<Observed, node::NoDevice> {
        node::choose(choice, None).map(Observed)
    }

    /// Starts periodic reports of all the GPU's work, with the metric set of this id.
    pub fn oa_stream(&self, set: u64) -> Result<OaStream, OaError> {
        let properties =
            [[SAMPLE_OA, 1], [METRICS_SET, set], [FORMAT, A32U40_A4U32_B8_C8], [EXPONENT, PERIOD]];
        let (count, properties) = (properties.len() as u32, properties.as_ptr() as u64);
        let request = Open { flags: CLOSE_ON_EXEC_AND_NONBLOCK, count, properties };
        // SAFETY: it points to the properties, with their number. A descriptor that it returns is ours.
        unsafe {
            let fd = libc::ioctl(self.0.fd(), PERF_OPEN as _, &request);
            if fd >= 0 {
                return Ok(OaStream { file: File::from_raw_fd(fd), last: None });
            }
        }
        let error = io::Error::last_os_error();
        Err(match error.raw_os_error() {
            Some(libc::EACCES) => OaError::NotPermitted,
            Some(libc::EINVAL) => OaError::NoSuchSet(set),
            _ => OaError::Open(error.into()),
        })
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum OaError {
    #[error("it needs CAP_PERFMON, or dev.i915.perf_stream_paranoid set to 0")]
    NotPermitted,
    #[error("metric set {0} is not loaded, or the GPU is not of generation 8 to 12.0")]
    NoSuchSet(u64),
    #[error("cannot open an OA stream: {}", text::cause(.0))]
    Open(Rc<io::Error>),
    #[error("cannot read the OA stream: {}", text::cause(.0))]
    Read(Rc<io::Error>),
    #[error("the OA unit sent no reports")]
    Silent,
    #[error("an OA record is cut short")]
    Cut,
    #[error("the OA unit lost reports")]
    Lost,
}

pub struct OaStream {
    file: File,
    last: Option<[u64; OA_COUNTERS]>,
}

impl OaStream {
    /// What has been counted from the last call until a report that was taken after this one began.
    pub fn advance(&mut self) -> Result<[u64; OA_COUNTERS], OaError> {
        let (mut total, mut buffer) = ([0; OA_COUNTERS], vec![0; 256 * (HEADER_LEN + REPORT_LEN)]);
        let (start, mut is_drained, mut fresh, mut has_lost) = (Instant::now(), false, 0, false);
        // The first report after a drain may have been on its way already.
        while fresh < 2 {
            let mut records = match self.file.read(&mut buffer) {
                Ok(len @ 1..) => &buffer[..len],
                Err(error) if !matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => {
                    return Err(OaError::Read(error.into()));
                }
                _ if start.elapsed() > PATIENCE => return Err(OaError::Silent),
                _ => {
                    is_drained = true;
                    std::thread::sleep(Duration::from_micros(200));
                    continue;
                }
            };
            while let Some(header) = records.first_chunk::<HEADER_LEN>() {
                let len = usize::from(u16::from_le_bytes([header[6], header[7]])).max(HEADER_LEN);
                let (record, rest) = records.split_at_checked(len).ok_or(OaError::Cut)?;
                records = rest;
                // The other types say that reports were lost, in which a counter may have wrapped.
                let report = record[HEADER_LEN..]
                    .first_chunk()
                    .filter(|_| header.starts_with(&SAMPLE.to_le_bytes()));
                let Some(now) = report.map(counters) else {
                    has_lost = true;
                    continue;
                };
                let before = self.last.replace(now).unwrap_or(now);
                for (index, total) in total.iter_mut().enumerate() {
                    let bits = if index < 32 { 40 } else { 32 };
                    *total += now[index].wrapping_sub(before[index]) & ((1 << bits) - 1);
                }
                // The kernel publishes reports in batches, and all of the first may be old.
                fresh += u32::from(std::mem::take(&mut is_drained));
            }
        }
        if has_lost { Err(OaError::Lost) } else { Ok(total) }
    }
}

/// The high bytes of the 40-bit counters follow the A counters' low words.
fn counters(report: &[u8; REPORT_LEN]) -> [u64; OA_COUNTERS] {
    let word = |index: usize| u64::from(u32::from_le_bytes(report.as_chunks().0[index]));
    std::array::from_fn(|index| match index {
        0..32 => word(4 + index) | u64::from(report[160 + index]) << 32,
        32..36 => word(4 + index),
        36..52 => word(12 + index),
        _ => word(3),
    })
}
