//! Runs [`Work`] one step at a time, and gives its memory in between.

use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::{Conditions, Observer, Stop, Work};

/// A backend's side of `show`, `check` and `diff`. A step is named by its index, and an operand by its
/// index in the step. The methods that have a body are for checks that a backend may leave out.
pub trait Stepper {
    fn work(&self) -> Rc<dyn Work>;

    /// Builds what a launch needs, and sets its arguments.
    fn prepare(&mut self, step: usize, observer: &mut dyn Observer) -> Result<Resources, Stop>;

    /// Starts a step. A read waits, and returns its bytes.
    fn start(&mut self, step: usize, observer: &mut dyn Observer) -> Result<Option<Vec<u8>>, Stop>;

    /// Waits for the last step. Returns its nanoseconds on the device, if it is a launch and
    /// [`Setting::is_timed`].
    fn finish(&mut self) -> Result<Option<u64>, Stop>;

    /// All of an operand, with an image's pixels packed. Of a read, it is the part that is read.
    fn read(&mut self, step: usize, operand: usize) -> Result<Vec<u8>, Stop>;

    fn write(&mut self, step: usize, operand: usize, bytes: Vec<u8>) -> Result<(), Stop>;

    /// Some bytes of a block, counted from the start of the guard zone before it.
    fn read_block(&mut self, block: usize, range: Range<u64>) -> Result<Vec<u8>, Stop>;

    /// A block that is an image can only be written whole.
    fn write_block(&mut self, block: usize, offset: u64, bytes: &[u8]) -> Result<(), Stop>;

    /// The size of the guard zone on each side of a block.
    fn guard(&self, _block: usize) -> u64 {
        0
    }

    /// Another stepper of the same work on the same device, with memory of its own.
    fn beside(&self, _setting: Setting) -> Result<Option<Box<dyn Stepper>>, Stop> {
        Ok(None)
    }

    /// Starts a launch with its kernel twisted, where that can be done, and says whether it was.
    fn start_twisted(
        &mut self,
        step: usize,
        _twist: Twist,
        observer: &mut dyn Observer,
    ) -> Result<bool, Stop> {
        self.start(step, observer).map(|_| false)
    }

    /// Makes the next start of this launch run only half of its work-items, and says whether it will. That
    /// is only for a kernel that has no atomics, and cannot tell.
    fn halve_next(&mut self, _step: usize, _cut: Cut) -> bool {
        false
    }

    /// The address at which kernels find a buffer.
    fn address(&mut self, _block: usize) -> Option<u64> {
        None
    }
}

/// A change to a kernel, for a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Twist {
    /// Its work-items are numbered backwards, which leaves a correct kernel's results as they are.
    Reversed,
    /// The infinities that its text spells out are ordinary numbers.
    Finite,
    /// Every other work-item does nothing, or every other group if its work-items work together.
    Thinned,
    /// Only those run that a thinned launch leaves out. It is for a device that runs work-items in lockstep.
    Rest,
}

impl Twist {
    pub const COUNT: usize = 4;

    pub fn leaves_some_out(self) -> bool {
        matches!(self, Twist::Thinned | Twist::Rest)
    }
}

/// Where a grid is cut in two.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    /// One of the launch's dimensions.
    pub axis: usize,
    /// Whether the driver may form new work-groups, so that the cut can go through one.
    pub splits_groups: bool,
}

/// How a stepper is set up.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Setting {
    pub conditions: Conditions,
    /// The byte that guard zones hold, if blocks are to have them.
    pub guard: Option<u8>,
    pub is_timed: bool,
    /// Whether operands give the program's pointers as numbers that are alike in every recording of it.
    pub hides_addresses: bool,
    /// Whether fresh memory is left as the driver gives it, for a driver that watches it.
    pub leaves_fresh: bool,
}

/// What the driver says of a launch's kernel.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    /// In bytes: for each work-group, with the local arguments, and for each work-item.
    pub local_memory: Option<u64>,
    pub private_memory: Option<u64>,
    /// Whether its program has variables, so that it cannot run again from the same state.
    pub has_variables: bool,
}
