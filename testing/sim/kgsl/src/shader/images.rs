//! Reading textures, and reading and writing images.

use gputape_ir3::Value;

use super::pages::Pages;
use super::registers::{Kind, Registers, narrow, widen};
use super::{LANES, Launch, Mask, Result, lanes};

const DESCRIPTOR: u64 = 64;
const FOUR_HALVES: u32 = 0x62;
const FOUR_FLOATS: u32 = 0x82;
const TWO_DIMENSIONS: u32 = 1;

#[derive(Clone, Copy)]
pub enum Slot {
    Texture(u32),
    /// A register holds the sampler's slot, and the next one the texture's.
    TextureIn(Value),
    Image(u32),
}

#[derive(Clone)]
pub struct ImageAccess {
    pub is_store: bool,
    pub slot: Slot,
    /// The first register of the coordinates, and that of the texel.
    pub position: Value,
    pub texel: Value,
    pub components: u32,
}

struct Image {
    address: u64,
    size: [u32; 2],
    pitch: u64,
    /// The bytes in one component of a texel.
    depth: u64,
    /// For each component that a texture gives, which one it has, or 4 for zero and 5 for one.
    swizzle: [u32; 4],
}

impl Image {
    fn described_at(pages: &mut Pages, address: u64) -> Result<Image> {
        let bytes = pages.load::<24>(address)?;
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let (tiling, format, kind) = (word(0) & 3, word(0) >> 22 & 0xff, word(2) >> 29);
        let depth = match (tiling, format, kind) {
            (0, FOUR_HALVES, TWO_DIMENSIONS) => 2,
            (0, FOUR_FLOATS, TWO_DIMENSIONS) => 4,
            _ => {
                return Err(format!(
                    "an image of format {format:#x}, kind {kind} and tiling {tiling} is not simulated"
                ));
            }
        };
        Ok(Image {
            address: u64::from(word(5) & 0x1_ffff) << 32 | u64::from(word(4)),
            size: [word(1) & 0x7fff, word(1) >> 15 & 0x7fff],
            pitch: (word(2) >> 7 & 0x3f_ffff).into(),
            depth,
            swizzle: [4, 7, 10, 13].map(|low| word(0) >> low & 7),
        })
    }

    /// Outside the image a read gives zero, as does the only border colour that is simulated, and
    /// a write is dropped.
    fn place(&self, x: u32, y: u32, component: u32) -> Option<u64> {
        let within =
            u64::from(y) * self.pitch + (u64::from(x) * 4 + u64::from(component)) * self.depth;
        (x < self.size[0] && y < self.size[1]).then_some(self.address + within)
    }
}

impl ImageAccess {
    pub fn run(&self, registers: &mut Registers, launch: &mut Launch, active: Mask) -> Result {
        let advancing = |value| Value { advances: true, ..value };
        let read = |value, kind, step| registers.read(launch, advancing(value), kind, step);
        let (table, slot) = match self.slot {
            Slot::Texture(slot) => (launch.textures, slot),
            Slot::TextureIn(slots) => {
                (launch.textures, read(slots, Kind::Unsigned, 1)[active.trailing_zeros() as usize])
            }
            Slot::Image(slot) => (launch.images, slot),
        };
        let [x, y] = [0, 1].map(|axis| read(self.position, Kind::Signed, axis));
        let descriptor = table.wrapping_add(u64::from(slot) * DESCRIPTOR);
        let image = Image::described_at(&mut launch.pages, descriptor)?;
        for component in (0..4).filter(|component| self.components >> component & 1 == 1) {
            if self.is_store {
                let row = registers.read(launch, advancing(self.texel), Kind::Float, component);
                for lane in lanes(active) {
                    let Some(address) = image.place(x[lane], y[lane], component) else { continue };
                    let bits = if image.depth == 2 { narrow(row[lane]) } else { row[lane] };
                    launch.pages.store(address, &bits.to_le_bytes()[..image.depth as usize])?;
                }
                continue;
            }
            let is_image = matches!(self.slot, Slot::Image(_));
            let source = if is_image { component } else { image.swizzle[component as usize] };
            let mut row = [0; LANES];
            for lane in lanes(active) {
                let float = match (source, image.place(x[lane], y[lane], source), image.depth) {
                    (5, ..) => 1f32.to_bits(),
                    (4.., ..) | (_, None, _) => 0,
                    (_, Some(at), 2) => widen(u16::from_le_bytes(launch.pages.load(at)?).into()),
                    (_, Some(at), _) => u32::from_le_bytes(launch.pages.load(at)?),
                };
                row[lane] = if self.texel.half { narrow(float) } else { float };
            }
            registers.write(self.texel, component, &row, active);
        }
        Ok(())
    }
}
