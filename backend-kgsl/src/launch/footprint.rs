//! Tells the engine what a submission touches.

use gputape_ioctl::host::{Footprint, footprint};

use super::{Buffer, Commands};

impl From<&Commands> for Footprint {
    fn from(commands: &Commands) -> Footprint {
        let launches = commands.launches.iter().map(|it| footprint::Launch {
            groups: it.groups.map(u64::from),
            local: it.local.map(u64::from),
            code: it.code.clone(),
            buffers: it.buffers.iter().copied().map(Into::into).collect(),
        });
        Footprint {
            launches: launches.collect(),
            stores: commands.stores.clone(),
            times: commands.times.clone(),
            is_whole: commands.obstacle.is_none(),
        }
    }
}

impl From<Buffer> for footprint::Buffer {
    fn from(Buffer { object, start, is_read, is_written, element, image, .. }: Buffer) -> Self {
        let is_packed = |it: &super::Image| {
            element.is_some_and(|element| it.pitch == it.width * 4 * element.size as u64)
        };
        let pixels = image.filter(is_packed).map(|it| [it.width, it.height]);
        footprint::Buffer { object, start, is_read, is_written, element, pixels }
    }
}
