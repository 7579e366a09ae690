//! The parts of a tape that a tracer needs, with no `std`, no allocator and no system calls.
//!
//! A tracer describes its records with a [`schema::Kind`], writes them into a [`ring`] over its own
//! memory, and drains the ring into the [`chunk`]s of a [`file`](mod@file). `gputape dump` reads the
//! result. A [`flight`] recorder is a ring that keeps the newest records. `docs/embedding.md` is the
//! manual, and `docs/format.md` specifies the bytes.
//!
//! ```
//! use gputape_core::record::{Phase, Stamp, Value};
//! use gputape_core::schema::{Field, Format, Kind};
//! use gputape_core::{chunk, file, ring};
//!
//! const SENT: Kind = Kind::note(0x8000, "uart.sent", &[Field::word("bytes", Format::Unsigned)]);
//!
//! let mut memory = [0u64; 512];
//! let (mut producer, mut consumer) = ring::split(&mut memory).unwrap();
//! let stamp = Stamp { ticket: 0, time: 0 };
//! producer.push(SENT.id, Phase::Note, stamp, &[Value::Word(12)]).unwrap();
//!
//! let mut tape = Vec::new();
//! let mut sink = |bytes: &[u8]| Ok::<(), ()>(tape.extend_from_slice(bytes));
//! file::start(&[&SENT], &mut sink).unwrap();
//! chunk::drain(&mut consumer, 0, &mut sink).unwrap();
//! file::finish(&mut sink).unwrap();
//! ```

#![no_std]
#![warn(missing_docs)]

#[cfg(target_endian = "big")]
compile_error!("tapes are little-endian, and records are written in the machine's own byte order");

pub mod builtin;
pub mod chunk;
/// ```
/// use gputape_core::content::{self, BLOCK_LEN, Hash};
///
/// assert_ne!(Hash::of(b"one"), Hash::of(b"other"));
/// assert_eq!(content::part_len(100), None);
/// assert_eq!(content::part_len(1 << 20), Some(BLOCK_LEN as u64));
/// ```
pub mod content;
pub mod file;
pub mod flight;
pub mod named;
pub mod record;
pub mod ring;
pub mod schema;
#[cfg(all(feature = "defmt", target_os = "none"))]
mod with_defmt;
mod xxh3;
