//! NumPy's `.npy` and `.npz` files.

mod header;
pub mod npz;
mod reader;

use std::io::{self, Read, Write};

use gputape_engine::Element;
use gputape_tape::text;

pub use self::header::{BOOL, BYTE, Header, type_name};
pub use self::reader::Reader;

/// What a `.npy` file starts with.
pub const MAGIC: &[u8] = b"\x93NUMPY";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it does not start with a whole .npy header")]
    Header,
    #[error("its array has named fields; save each as an array of its own")]
    Compound,
    #[error("its array holds {}, not numbers that a device has", text::escape(.0))]
    NotNumbers(String),
    #[error("it has fewer bytes than its shape needs, so it is cut short")]
    Short,
    #[error("it has more bytes than its shape needs, so it is damaged or holds several arrays")]
    Long,
    #[error("it is not a whole .npz file: {0}")]
    Zip(rawzip::Error),
    #[error("its checksum is wrong, so it is damaged")]
    Checksum,
    #[error("{}", text::cause(.0))]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::Short,
            _ => error.downcast().unwrap_or_else(Error::Io),
        }
    }
}

/// An array in memory. Its bytes are little-endian, and in C order.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub header: Header,
    pub bytes: Vec<u8>,
}

impl Array {
    /// An array of one axis. It has bytes if `element` is not known, or does not divide them.
    pub fn flat(bytes: Vec<u8>, element: Option<Element>) -> Array {
        Array { header: Header::flat(bytes.len() as u64, element), bytes }
    }

    /// Reads a `.npy` file, in either order of axes and of bytes.
    pub fn read(file: impl Read) -> Result<Array, Error> {
        const PIECE: u64 = 1 << 20;
        let mut reader = Reader::new(file)?;
        let (header, mut bytes) = (reader.header.clone(), Vec::new());
        // A header can claim any size, so memory grows only as bytes arrive.
        for start in (0..header.size()).step_by(PIECE as usize) {
            bytes.resize(header.size().min(start + PIECE) as usize, 0);
            reader.read(&mut bytes[start as usize..])?;
        }
        reader.finish().map(|()| Array { header, bytes })
    }

    /// Writes it as a `.npy` file.
    pub fn write(&self, mut file: impl Write) -> io::Result<()> {
        self.header.write(&mut file).and_then(|()| file.write_all(&self.bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let text =
            format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}}}\n");
        [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes(), data].concat()
    }

    #[test]
    fn an_array_comes_back_and_no_cut_of_it_does() {
        let array = Array {
            header: Header { element: Element::float(4), shape: vec![3, 1] },
            bytes: (0..12).collect(),
        };
        let mut whole = Vec::new();
        array.write(&mut whole).unwrap();
        assert_eq!(Array::read(&whole[..]).unwrap(), array);
        (0..whole.len()).for_each(|len| assert!(Array::read(&whole[..len]).is_err(), "{len}"));
        whole.push(0);
        assert!(matches!(Array::read(&whole[..]), Err(Error::Long)));
    }

    #[test]
    fn fortran_order_and_big_endian_are_put_right() {
        let stored = [0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11].map(u16::to_be_bytes).concat();
        let array = Array::read(&file("'>u2'", "True", "(2, 2, 3)", &stored)[..]).unwrap();
        assert_eq!(array.bytes, Vec::from_iter((0..12).flat_map(u16::to_le_bytes)));
    }

    #[test]
    fn a_complex_number_is_two_floats() {
        let stored = [0., 1., 4., 5., 2., 3., 6., 7.].map(f32::to_be_bytes).concat();
        let array = Array::read(&file("'>c8'", "True", "(2, 2)", &stored)[..]).unwrap();
        assert_eq!(array.header.to_string(), "float32[2, 2, 2]");
        assert_eq!(array.bytes, [0., 1., 2., 3., 4., 5., 6., 7.].map(f32::to_le_bytes).concat());
    }

    #[test]
    fn what_is_no_array_of_numbers_is_named() {
        let (huge, nested) = ("(4294967296, 4294967296)", "(".repeat(200));
        for (descr, shape, cause) in [
            ("'<U3'", "(1,)", "holds <U3"),
            ("'|O'", "(1,)", "holds |O"),
            ("'<f16'", "(1,)", "holds <f16"),
            ("[('a', '<f4')]", "(1,)", "named fields"),
            ("'<f4'", huge, "cut short"),
            ("'<f4'", &nested, "header"),
        ] {
            let error = Array::read(&file(descr, "False", shape, &[])[..]).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
