//! Which arrays fit a port, and how many frames they hold.

use gputape_engine::Element;
use gputape_engine::model::Port;

use crate::npy::{BOOL, BYTE, Header, type_name};

/// The type and the shape of one frame. Without a known shape it is flat, and without a type, bytes.
pub fn header(port: &Port) -> Header {
    let flat = Header::flat(port.bytes, port.element);
    Header { shape: port.shape.clone().unwrap_or(flat.shape), ..flat }
}

/// Such as `float32[1, 32]`, or `128 bytes` for a port whose type is not known.
pub fn describe(port: &Port) -> String {
    match port.element {
        Some(_) => header(port).to_string(),
        None => gputape_tape::text::count(port.bytes, "byte"),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Misfit {
    #[error("input {name} takes {wanted}, not {given}; convert it with astype('{}')", type_name(*.element))]
    Type { name: String, wanted: String, given: Box<Header>, element: Element },
    #[error(
        "input {name} takes {wanted}, or a sequence of those along one more leading axis, not {given}"
    )]
    Shape { name: String, wanted: String, given: Box<Header> },
    #[error("input {name} has {frames} frames, and input {other} has {other_frames}")]
    Lengths { name: String, frames: u64, other: String, other_frames: u64 },
}

/// How many frames an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// One, which serves for every frame of a sequence.
    One,
    /// One for each index of its first axis.
    Sequence(u64),
}

impl Count {
    /// A port whose shape is not known takes any shape with the right number of elements.
    pub fn of(port: &Port, given: &Header) -> Result<Count, Misfit> {
        let (name, wanted) = (|| port.name.clone(), || describe(port));
        let fits = |element| element == given.element || (element, given.element) == (BYTE, BOOL);
        if let Some(element) = port.element.filter(|&element| !fits(element)) {
            let given = given.clone().into();
            return Err(Misfit::Type { name: name(), wanted: wanted(), given, element });
        }
        let is_frame = |shape: &[u64]| match &port.shape {
            Some(own) => own == shape,
            None => {
                let size = given.element.size as u64;
                shape.iter().fold(size, |size, &side| size.saturating_mul(side)) == port.bytes
            }
        };
        match &given.shape[..] {
            [1] if is_frame(&[1]) => Ok(Count::One),
            [frames, frame @ ..] if is_frame(frame) => Ok(Count::Sequence(*frames)),
            shape if is_frame(shape) => Ok(Count::One),
            _ => Err(Misfit::Shape { name: name(), wanted: wanted(), given: given.clone().into() }),
        }
    }

    /// Whether the array has other bytes for each frame.
    pub fn varies(self) -> bool {
        !matches!(self, Count::One | Count::Sequence(1))
    }
}

/// The frames of all of a run's inputs together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sequence(pub Count);

impl Sequence {
    /// `counts` has one for each of the ports.
    pub fn of(ports: &[Port], counts: &[Count]) -> Result<Sequence, Misfit> {
        let mut varying = ports.iter().zip(counts).filter(|input| input.1.varies());
        let Some((first, &count)) = varying.next() else {
            let has_axis = counts.contains(&Count::Sequence(1));
            return Ok(Sequence(if has_axis { Count::Sequence(1) } else { Count::One }));
        };
        match varying.find(|other| *other.1 != count) {
            None => Ok(Sequence(count)),
            Some((port, &other)) => Err(Misfit::Lengths {
                name: port.name.clone(),
                frames: Sequence(other).frames(),
                other: first.name.clone(),
                other_frames: Sequence(count).frames(),
            }),
        }
    }

    pub fn frames(self) -> u64 {
        if let Count::Sequence(frames) = self.0 { frames } else { 1 }
    }

    /// The array that an output makes over all the frames.
    pub fn header(self, output: &Port) -> Header {
        let mut header = header(output);
        if let Count::Sequence(frames) = self.0 {
            header.shape.insert(0, frames);
        }
        header
    }
}

#[cfg(test)]
mod tests {
    use gputape_engine::model::Slot;

    use super::*;

    fn port(count: u64, shape: Option<&[u64]>) -> Port {
        Port {
            name: "x".into(),
            bytes: 4 * count,
            element: Some(Element::float(4)),
            shape: shape.map(Vec::from),
            slot: Slot::Upload(0),
            origin: String::new(),
        }
    }

    fn count(port: &Port, shape: &[u64]) -> Option<Count> {
        Count::of(port, &Header::of("<f4", shape).unwrap()).ok()
    }

    #[test]
    fn a_known_shape_must_be_met() {
        let port = port(6, Some(&[2, 3]));
        assert_eq!(count(&port, &[2, 3]), Some(Count::One));
        assert_eq!(count(&port, &[2, 2, 3]), Some(Count::Sequence(2)));
        [&[3, 2][..], &[6], &[4, 6], &[]].iter().for_each(|it| assert_eq!(count(&port, it), None));
    }

    #[test]
    fn without_one_the_number_of_elements_decides() {
        assert_eq!(count(&port(6, None), &[3, 2]), Some(Count::One));
        assert_eq!(count(&port(6, None), &[5, 1, 6]), Some(Count::Sequence(5)));
        assert_eq!(count(&port(6, None), &[12]), None);
        assert_eq!(count(&port(1, None), &[12]), Some(Count::Sequence(12)));
        assert_eq!(count(&port(1, None), &[]), Some(Count::One));
    }

    #[test]
    fn sequences_must_be_equally_long() {
        let ports = [port(1, None), port(1, None)];
        let frames = |counts| Sequence::of(&ports, counts).ok().map(Sequence::frames);
        assert_eq!(frames(&[Count::One, Count::Sequence(3)]), Some(3));
        assert_eq!(frames(&[Count::Sequence(2), Count::Sequence(3)]), None);
    }
}
