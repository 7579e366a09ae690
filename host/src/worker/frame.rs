//! The byte stream between a worker and the process that started it.
//!
//! A frame is one byte for its kind, its length as a little-endian u64, and then that many bytes.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A request or a reply.
pub const MESSAGE: u8 = 0;
/// Where the work has got to. One comes at least ten times a second.
pub const POSITION: u8 = 1;
/// What the driver and its kernels wrote to standard output, and to standard error.
pub const STDOUT: u8 = 2;
pub const STDERR: u8 = 3;
/// The last frame: the exit code, and the signal if there was one.
pub const ENDED: u8 = 4;

pub fn write(to: &mut impl Write, kind: u8, payload: &[u8]) -> io::Result<()> {
    let header = [&[kind][..], &(payload.len() as u64).to_le_bytes()].concat();
    match payload.len() {
        ..4096 => to.write_all(&[&header, payload].concat()),
        _ => to.write_all(&header).and_then(|()| to.write_all(payload)),
    }
}

pub fn send(to: &mut impl Write, kind: u8, value: &impl Serialize) -> io::Result<()> {
    write(to, kind, &postcard::to_stdvec(value).map_err(io::Error::other)?)
}

/// Reads a frame that must be a message.
pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    postcard::from_bytes(&read(from)?.1).map_err(io::Error::other)
}

pub fn read(from: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let (mut header, mut payload) = ([0; 9], Vec::new());
    from.read_exact(&mut header)?;
    let [kind, len @ ..] = header;
    let len = u64::from_le_bytes(len);
    match from.take(len).read_to_end(&mut payload)? as u64 == len {
        true => Ok((kind, payload)),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
