//! An argument's bytes, with the type and the shape of their elements.

use std::ops::Range;
use std::str::FromStr;

use gputape_engine::Element;
use gputape_engine::work::{Launch, Operand};
use gputape_tape::text;

use super::shape::{self, BadShape, Shape};
use crate::judge::numbers::{bits, value};
use crate::npy::BYTE;

#[derive(Clone, Debug)]
pub struct Array {
    pub bytes: Vec<u8>,
    pub element: Element,
    /// In C order, so the last axis is the quickest. The lanes of a vector or a pixel are an axis.
    pub shape: Vec<u64>,
    /// How many elements make a vector or a pixel. A vector of three has room for four.
    pub lanes: usize,
    /// Whether every fourth element is padding.
    pub is_padded: bool,
    /// The lanes that hold red, green and blue.
    pub colours: [usize; 3],
    /// Whether its shape is an image's own, so that no axis but that of the lanes holds colours.
    pub is_image: bool,
}

/// A number type, or a vector of one, as OpenCL C or NumPy spells it.
#[derive(Clone, Copy, Debug)]
pub struct Type(Element, usize);

#[derive(Debug, thiserror::Error)]
#[error(
    "write char, uchar, short, ushort, int, uint, long, ulong, half, float or double, a vector such as float4, or NumPy's name such as float32 or uint8"
)]
pub struct BadType;

impl Type {
    pub fn element(self) -> Element {
        self.0
    }
}

impl FromStr for Type {
    type Err = BadType;

    fn from_str(text: &str) -> Result<Type, BadType> {
        let text = text.trim().to_lowercase();
        // Where the two spellings meet, as in `float16`, NumPy's is the likelier.
        let name = match text.trim_start_matches("np.") {
            "int8" | "i1" => "char",
            "uint8" | "u1" | "byte" => "uchar",
            "int16" | "i2" => "short",
            "uint16" | "u2" => "ushort",
            "int32" | "i4" | "i32" => "int",
            "uint32" | "u4" | "u32" => "uint",
            "int64" | "i64" => "long",
            "uint64" | "u64" => "ulong",
            "float16" | "f2" | "f16" => "half",
            "float32" | "f4" | "f32" => "float",
            "float64" | "f8" | "f64" => "double",
            name => name,
        };
        let parsed = Element::parse(name).filter(|(_, lanes)| matches!(lanes, 1..=4 | 8 | 16));
        parsed.map(|(element, lanes)| Type(element, lanes)).ok_or(BadType)
    }
}

impl Array {
    /// `bytes` are all of the operand's.
    pub fn of(mut bytes: Vec<u8>, operand: &Operand, launch: &Launch) -> Array {
        bytes.drain(..(operand.start as usize).min(bytes.len()));
        let element = operand.element.filter(|it| bytes.len().is_multiple_of(it.size));
        let (lanes, element) = (element.map_or(1, |_| operand.lanes), element.unwrap_or(BYTE));
        let count = (bytes.len() / element.size) as u64;
        let shape = match operand.image {
            Some(image) => shape::of_image(image.extent, lanes),
            None => shape::of_grid(count, lanes, launch),
        };
        let colours = operand.image.map_or([0, 1, 2], |image| image.colours);
        let (is_padded, is_image) = (operand.is_padded, operand.image.is_some());
        Array { bytes, element, shape, lanes, is_padded, colours, is_image }
    }

    /// Bytes that fill no element are left out.
    pub fn flat(mut bytes: Vec<u8>, element: Element) -> Array {
        bytes.truncate(bytes.len() / element.size * element.size);
        let shape = vec![(bytes.len() / element.size) as u64];
        Array {
            bytes,
            element,
            shape,
            lanes: 1,
            is_padded: false,
            colours: [0, 1, 2],
            is_image: false,
        }
    }

    /// How many elements it has.
    pub fn count(&self) -> usize {
        self.bytes.len() / self.element.size
    }

    /// Such as `float4`.
    pub fn type_name(&self) -> String {
        match self.lanes {
            1 => self.element.name().into(),
            _ if self.is_padded => format!("{}3", self.element.name()),
            lanes => format!("{}{lanes}", self.element.name()),
        }
    }

    /// Each element's value. A 64-bit integer may be rounded.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> + '_ {
        self.bytes.chunks_exact(self.element.size).map(|bytes| value(self.element, bytes))
    }

    /// An element, exactly.
    pub fn show(&self, index: usize) -> gputape_tape::Shown {
        self.element.show(bits(&self.bytes[index * self.element.size..][..self.element.size]))
    }

    /// Only these of its bytes. It has no shape from then on.
    pub fn part(mut self, range: Range<u64>) -> Result<Array, BadShape> {
        let (size, end) = (self.bytes.len() as u64, range.end.min(self.bytes.len() as u64));
        if range.start >= end || range.end > size && range.end != u64::MAX {
            return Err(BadShape::Range(text::count(size, "byte")));
        }
        self.bytes = self.bytes[range.start as usize..end as usize].to_vec();
        self.shape = vec![self.count() as u64];
        Ok(self)
    }

    /// The same bytes as another type, or with another shape.
    pub fn recast(
        mut self,
        to: Option<Type>,
        shape: Option<&Shape>,
        launch: &Launch,
    ) -> Result<Array, BadShape> {
        if let Some(Type(element, lanes)) = to {
            let is_same_size = element.size == self.element.size && lanes == 1;
            self.element = element;
            if !is_same_size {
                (self.lanes, self.is_padded) = (lanes.next_power_of_two(), lanes == 3);
                self.shape = shape::of_grid(self.count() as u64, self.lanes, launch);
            }
        }
        let size = self.element.size * to.map_or(1, |Type(_, lanes)| lanes.next_power_of_two());
        if !self.bytes.len().is_multiple_of(size) {
            return Err(BadShape::Type { bytes: self.bytes.len(), name: self.type_name(), size });
        }
        if let Some(shape) = shape {
            self.is_image = false;
            self.shape = shape.fit(self.count() as u64, self.lanes as u64, &self.shape)?;
        }
        Ok(self)
    }
}
