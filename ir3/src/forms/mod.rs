//! Where each family of instructions keeps its operands.

pub mod arithmetic;
pub mod barriers;
pub mod flow;
pub mod memory;
pub mod moves;
pub mod textures;

/// Bits that ask for a wait, or mark where lanes meet again.
const SY: (u32, &str) = (60, "(sy)");
const SS: (u32, &str) = (44, "(ss)");
const JP: (u32, &str) = (59, "(jp)");
/// It marks the last use of `a0.x`.
const UL: (u32, &str) = (45, "(ul)");

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
