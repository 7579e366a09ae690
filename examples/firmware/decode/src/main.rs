//! `decode FIRMWARE` prints the defmt frames on its standard input.

use std::error::Error;
use std::io::Read;

use defmt_decoder::{DecodeError, Table};

fn main() -> Result<(), Box<dyn Error>> {
    let firmware = std::fs::read(std::env::args_os().nth(1).ok_or("usage: decode FIRMWARE")?)?;
    let table = Table::parse(&firmware)?.ok_or("the firmware does not use defmt")?;
    let (mut decoder, mut frames) = (table.new_stream_decoder(), Vec::new());
    std::io::stdin().read_to_end(&mut frames)?;
    decoder.received(&frames);
    loop {
        match decoder.decode() {
            Ok(frame) => println!("{}", frame.display_message()),
            Err(DecodeError::UnexpectedEof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}
