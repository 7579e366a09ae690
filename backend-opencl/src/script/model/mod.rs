//! OpenCL's side of `gputape model` and of the runtime. See [`gputape_engine::model`].

mod nap;
mod ops;
mod recording;
mod save;
mod stepper;
mod still;

use gputape_engine::Stop;

pub use self::recording::Frames;
pub use self::stepper::{Stepper, give_each_launch_a_kernel, split};

impl From<super::Error> for Stop {
    fn from(error: super::Error) -> Stop {
        match error {
            super::Error::Status { .. } => Stop::Failed(error.to_string()),
            _ => Stop::Refused(error.to_string()),
        }
    }
}
