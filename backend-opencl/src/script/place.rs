//! The part of a memory object that a step reads or writes. Its bytes travel packed.

use std::ops::Range;

use super::{Kind, Memory, MemoryId};
use crate::api::geometry::Region;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub memory: MemoryId,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Linear {
        offset: u64,
        size: u64,
    },
    /// Part of a buffer, with that buffer's row and slice pitches.
    Rect {
        origin: [u64; 3],
        region: [u64; 3],
        pitches: [u64; 2],
    },
    Image {
        origin: [u64; 3],
        region: [u64; 3],
        pixel: u64,
    },
}

impl Place {
    pub fn linear(memory: MemoryId, range: Range<u64>) -> Place {
        Place {
            memory,
            shape: Shape::Linear { offset: range.start, size: range.end - range.start },
        }
    }

    pub fn whole(id: MemoryId, memory: &Memory) -> Place {
        match memory.kind {
            Kind::Image(desc, _, pixel) => Place {
                memory: id,
                shape: Shape::Image { origin: [0; 3], region: desc.extent(), pixel },
            },
            _ => Place::linear(id, 0..memory.size),
        }
    }

    pub fn size(&self) -> u64 {
        match self.shape {
            Shape::Linear { size, .. } => size,
            Shape::Rect { region, .. } => region.into_iter().fold(1, u64::saturating_mul),
            Shape::Image { region, pixel, .. } => {
                region.into_iter().fold(pixel, u64::saturating_mul)
            }
        }
    }

    /// The most places that [`Place::parts`] can make of it.
    pub fn rows(&self) -> u64 {
        match self.shape {
            Shape::Image { region: [_, height, depth], .. } => height.saturating_mul(depth),
            _ => self.region().map_or(0, |region| region.rows()),
        }
    }

    /// Its offsets in a buffer, unless it is in an image or makes no sense.
    pub(super) fn region(&self) -> Option<Region> {
        match self.shape {
            Shape::Linear { offset, size } => Region::linear(offset, size),
            Shape::Rect { origin: [x, y, z], region, pitches: [row, slice] } => {
                let row = if row == 0 { region[0] } else { row };
                let slice = if slice == 0 { row.checked_mul(region[1])? } else { slice };
                Region::new(
                    z.checked_mul(slice)?.checked_add(y.checked_mul(row)?)?.checked_add(x)?,
                    region,
                    row,
                    slice,
                )
            }
            Shape::Image { .. } => None,
        }
    }

    /// Whether it lies within its object. A driver takes that on trust for SVM.
    pub fn fits(&self, memory: &Memory) -> bool {
        match (self.shape, memory.kind) {
            (Shape::Image { origin, region, .. }, Kind::Image(desc, ..)) => {
                desc.mip_levels > 1
                    || (0..3).all(|axis| {
                        origin[axis].saturating_add(region[axis]) <= desc.extent()[axis]
                    })
            }
            (Shape::Image { .. }, _)
            | (_, Kind::Image(..))
            | (Shape::Rect { .. }, Kind::Svm { .. }) => false,
            _ => self.region().is_some_and(|region| region.span().end <= memory.size),
        }
    }

    /// The bytes of its root that it may touch, and whether it is sure to touch them all.
    pub fn span(&self, memory: &Memory) -> (Range<u64>, bool) {
        match self.region() {
            Some(region) => (
                memory.span.start + region.span().start..memory.span.start + region.span().end,
                region.is_packed(),
            ),
            None => (memory.span.clone(), memory.parent.is_none() && self.size() == memory.size),
        }
    }

    /// The places that hold the packed bytes in `part`, each with its offset among all those bytes.
    /// In an image, a pixel that `part` only cuts is left out.
    pub fn parts(&self, part: Range<u64>) -> Vec<(Place, u64)> {
        if part == (0..self.size()) {
            return vec![(*self, 0)];
        }
        let Shape::Image { origin, region: [width, height, _], pixel } = self.shape else {
            let mut at = part.start;
            let piece = |piece: Range<u64>| {
                at += piece.end - piece.start;
                (Place::linear(self.memory, piece.clone()), at - (piece.end - piece.start))
            };
            return self
                .region()
                .into_iter()
                .flat_map(|region| region.pieces(part.clone()))
                .map(piece)
                .collect();
        };
        let (mut at, end, mut parts) = (part.start.div_ceil(pixel), part.end / pixel, Vec::new());
        while at < end {
            let (row, x) = (at / width, at % width);
            let len = (width - x).min(end - at);
            let origin = [origin[0] + x, origin[1] + row % height, origin[2] + row / height];
            parts.push((
                Place { shape: Shape::Image { origin, region: [len, 1, 1], pixel }, ..*self },
                at * pixel,
            ));
            at += len;
        }
        parts
    }
}
