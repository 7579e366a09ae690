//! The parts of a tape that a tracer needs, with no `std`, no allocator and no system calls.
//!
//! A tracer describes its records with a [`schema::Kind`], writes them into a [`ring`] over its own
//! memory, and drains the ring into [`chunk`]s. `gputape dump` reads the result.
//! `docs/format.md` specifies the bytes.
//!
//! ```
//! use gputape_core::chunk::{self, ChunkHeader, ChunkKind, FileHeader};
//! use gputape_core::record::{Phase, Stamp, Value};
//! use gputape_core::ring;
//! use gputape_core::schema::{Field, Format, Kind};
//! use zerocopy::IntoBytes;
//!
//! const SENT: Kind = Kind::note(0x8000, "uart.sent", &[Field::word("bytes", Format::Unsigned)]);
//!
//! let mut memory = [0u64; 512];
//! let (mut producer, mut consumer) = ring::split(&mut memory).unwrap();
//! let stamp = Stamp { ticket: 0, time: 0 };
//! producer.push(SENT.id, Phase::Note, stamp, &[Value::Word(12)]).unwrap();
//!
//! let schema = SENT.to_string();
//! let mut tape = FileHeader::new(1).as_bytes().to_vec();
//! let mut sink = |bytes: &[u8]| Ok::<(), ()>(tape.extend_from_slice(bytes));
//! chunk::write(ChunkHeader::new(ChunkKind::SCHEMA), schema.as_bytes(), &mut sink).unwrap();
//! chunk::drain(&mut consumer, 0, &mut sink).unwrap();
//! chunk::write(ChunkHeader::new(ChunkKind::END), &[], &mut sink).unwrap();
//! ```

#![no_std]
#![warn(missing_docs)]

#[cfg(target_endian = "big")]
compile_error!("tapes are little-endian, and records are written in the machine's own byte order");

pub mod builtin;
pub mod chunk;
pub mod content;
pub mod record;
pub mod ring;
pub mod schema;
