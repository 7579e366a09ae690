//! The OA unit: periodic reports on a stream, with counts that depend only on the work.

use libc::{EACCES, EINVAL};

use crate::device::Device;
use crate::ioctl::Call;
use crate::kernel::{self, settings};
use crate::{Result, require, sys};

/// Nanoseconds between reports.
const PERIOD: u64 = 500_000;

#[derive(Default)]
pub struct Oa {
    /// The commands that the GPU has run.
    pub commands: u64,
    /// The process that has the stream, our end of it, and its metric set.
    stream: Option<(i32, i32, u64)>,
}

impl Call {
    /// `DRM_I915_PERF_OPEN`. There are metric sets 1 and 2, in the format of generations 8 to 12.
    pub fn open_stream(&mut self, argument: u64) -> Result<i32> {
        let [flags_and_count, list] = sys::get::<[u64; 2]>(argument)?;
        let properties = sys::get_all::<[u64; 2]>(list, flags_and_count >> 32)?;
        let property = |id| properties.iter().find(|it| it[0] == id).map(|it| it[1]).ok_or(EINVAL);
        let set = property(3)?;
        require(property(2)? == 1 && property(4)? == 10 && property(5)? < 32, EINVAL)?;
        require(!settings().faults.paranoid, EACCES)?;
        require(matches!(set, 1 | 2), EINVAL)?;
        let [theirs, ours] = sys::socket_pair()?;
        if flags_and_count & 2 != 0 {
            // SAFETY: it passes no memory.
            unsafe { libc::fcntl(theirs, libc::F_SETFL, libc::O_NONBLOCK) };
        }
        let old = self.device.oa.stream.replace((sys::pid(), ours, set));
        if let Some((owner, descriptor, _)) = old
            && owner == sys::pid()
        {
            sys::close(descriptor);
        }
        kernel::start_gpu();
        kernel::announce();
        Ok(theirs)
    }
}

impl Device {
    /// Sends a report if this process has a stream, and returns when the next is due.
    pub fn report(&mut self) -> u64 {
        let Some((_, fd, set)) = self.oa.stream.filter(|it| it.0 == sys::pid()) else {
            return u64::MAX;
        };
        // Each starts just short of wrapping around.
        let count = |scale: u64| (self.oa.commands * scale).wrapping_sub(3);
        let mut record = [0u32; 66];
        (record[0], record[1]) = (1, 264 << 16);
        let report = &mut record[2..];
        (report[1], report[3]) = ((sys::now() / 80) as u32, count(100) as u32);
        for index in 0..36 {
            report[4 + index] = count(index as u64 + 1) as u32;
        }
        for index in 0..32 {
            report[40 + index / 4] |=
                u32::from((count(index as u64 + 1) >> 32) as u8) << (index % 4 * 8);
        }
        for index in 0..16 {
            report[48 + index] = count(1000 * set + index as u64) as u32;
        }
        let flags = libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT;
        // SAFETY: the record has that size.
        unsafe { libc::send(fd, record.as_ptr().cast(), size_of_val(&record), flags) };
        sys::now() + PERIOD
    }
}
