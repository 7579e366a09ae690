//! NumPy's `.npy` files, for a tape's inputs and outputs.

use gputape_backend_opencl::model::Element;
use gputape_core::schema::Format;
use gputape_tape::text;

const MAGIC: &[u8] = b"\x93NUMPY";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is a .npy file of a version that is not known, or is cut short")]
    Version,
    #[error("its .npy header is cut short, or has no proper shape")]
    Header,
    #[error("its array is not of one plain type")]
    Compound,
    #[error("its array holds {}, not numbers", text::escape(.0))]
    NotNumbers(String),
    #[error("its array is big-endian; convert it with astype")]
    BigEndian,
    #[error("its array is in Fortran order; save numpy.ascontiguousarray of it")]
    FortranOrder,
    #[error("its shape does not fit its {0} bytes of data, so it is cut short or damaged")]
    Length(usize),
    #[error(
        "its array holds {}, and the input takes {} ({}); convert it with astype, or keep its bytes with view('u1')",
        text::escape(.given), .wanted.name(), code(*.wanted)
    )]
    Type { given: String, wanted: Element },
}

/// As NumPy spells a type, without its byte order: `f4`.
fn code(element: Element) -> String {
    let kind = match element.format {
        Format::Float => 'f',
        Format::Signed => 'i',
        _ => 'u',
    };
    format!("{kind}{}", element.size)
}

/// The bytes of an array, or all of a file that is not one. `element` is the type that the tape has.
pub fn unwrap(file: Vec<u8>, element: Option<Element>) -> Result<Vec<u8>, Error> {
    let Some(rest) = file.strip_prefix(MAGIC) else { return Ok(file) };
    let (len, rest) = match rest {
        [1, _, a, b, rest @ ..] => (usize::from(u16::from_le_bytes([*a, *b])), rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        _ => return Err(Error::Version),
    };
    let (header, data) = rest.split_at_checked(len).ok_or(Error::Header)?;
    let header: String =
        String::from_utf8_lossy(header).replace('"', "'").split_whitespace().collect();
    let value = |key: &str, open: &str, close: char| {
        header.split_once(&format!("'{key}':{open}"))?.1.split_once(close).map(|parts| parts.0)
    };
    let descr = value("descr", "'", '\'').ok_or(Error::Compound)?;
    let sides =
        value("shape", "(", ')').ok_or(Error::Header)?.split(',').filter(|side| !side.is_empty());
    let sides = sides
        .map(|side| side.trim_end_matches('L').parse::<u64>().ok())
        .collect::<Option<Vec<_>>>()
        .ok_or(Error::Header)?;
    let given = descr.trim_start_matches(['<', '|', '=', '>']);
    let size =
        given.strip_prefix(['f', 'i', 'u', 'b', 'c']).and_then(|size| size.parse::<u64>().ok());
    let size = size.ok_or_else(|| Error::NotNumbers(descr.into()))?;
    if descr.starts_with('>') && size > 1 {
        return Err(Error::BigEndian);
    }
    if header.contains("'fortran_order':True") && sides.iter().filter(|&&side| side > 1).count() > 1
    {
        return Err(Error::FortranOrder);
    }
    if sides.iter().try_fold(size, |total, &side| total.checked_mul(side))
        != Some(data.len() as u64)
    {
        return Err(Error::Length(data.len()));
    }
    // Bytes can stand for anything, and a complex number for two floats.
    let held = if given.starts_with('c') { format!("f{}", size / 2) } else { given.into() };
    match element.filter(|&element| held != "u1" && held != code(element)) {
        Some(wanted) => Err(Error::Type { given: given.into(), wanted }),
        None => Ok(data.to_vec()),
    }
}

/// A flat array of `element`, or of bytes.
pub fn wrap(bytes: &[u8], element: Option<Element>) -> Vec<u8> {
    let element = element
        .filter(|element| bytes.len().is_multiple_of(element.size))
        .unwrap_or(Element { format: Format::Unsigned, size: 1 });
    let order = if element.size == 1 { '|' } else { '<' };
    let header = format!(
        "{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({},), }}",
        code(element),
        bytes.len() / element.size
    );
    let header = format!("{header:<117}\n");
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), bytes].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOAT: Option<Element> = Some(Element::float(4));

    #[test]
    fn an_array_comes_back_as_its_bytes() {
        assert_eq!(unwrap(wrap(&[1; 12], FLOAT), FLOAT), Ok(vec![1; 12]));
        assert_eq!(unwrap(vec![7; 3], FLOAT), Ok(vec![7; 3]));
    }

    #[test]
    fn another_type_is_named() {
        let error = unwrap(wrap(&[0; 16], Some(Element::float(8))), FLOAT).unwrap_err().to_string();
        assert!(error.contains("f8") && error.contains("float (f4)"), "{error}");
    }

    #[test]
    fn only_bytes_stand_for_another_type() {
        let takes = |descr: &str, wanted: &str| {
            let mut file = wrap(
                &[0; 8],
                Element::parse(if descr.ends_with('1') { "uchar" } else { "int" }).map(|it| it.0),
            );
            file[22..24].copy_from_slice(descr.as_bytes());
            unwrap(file, Element::parse(wanted).map(|it| it.0)).is_ok()
        };
        assert!(takes("u1", "float") && takes("i1", "char") && takes("u4", "uint"));
        for (descr, wanted) in [("i4", "uint"), ("b1", "uchar"), ("i1", "float"), ("f4", "uchar")] {
            assert!(!takes(descr, wanted), "{descr} for {wanted}");
        }
    }

    #[test]
    fn no_cut_of_a_file_is_taken_for_an_array() {
        let whole = wrap(&[1; 12], FLOAT);
        (MAGIC.len()..whole.len())
            .for_each(|len| assert!(unwrap(whole[..len].to_vec(), FLOAT).is_err(), "{len}"));
    }
}
