//! `.npz` files, which are zip archives of `.npy` files.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};

use super::Error;

/// What an archive starts with.
pub const MAGIC: &[u8] = b"PK";

/// One array of an archive.
pub struct Member {
    /// Its key in `numpy.load`.
    pub name: String,
    stored: (u64, u64),
    is_stored_plain: bool,
    checksum: u32,
}

pub fn members(path: &Path) -> Result<Vec<Member>, Error> {
    let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
    let archive = ZipArchive::from_file(File::open(path)?, &mut buffer).map_err(Error::Zip)?;
    let (mut entries, mut members) = (archive.entries(&mut buffer), Vec::new());
    while let Some(entry) = entries.next_entry().map_err(Error::Zip)? {
        let path = entry.file_path();
        let Some(name) = path.as_ref().strip_suffix(b".npy") else { continue };
        members.push(Member {
            name: String::from_utf8_lossy(name).into(),
            stored: archive
                .get_entry(entry.wayfinder())
                .map_err(Error::Zip)?
                .compressed_data_range(),
            is_stored_plain: entry.compression_method() == CompressionMethod::STORE,
            checksum: entry.crc32(),
        });
    }
    Ok(members)
}

impl Member {
    /// Its `.npy` file, in the archive at `path`. Several members can be read side by side.
    pub fn open(&self, path: &Path) -> Result<impl Read + use<>, Error> {
        let (mut file, (start, end)) = (File::open(path)?, self.stored);
        file.seek(SeekFrom::Start(start))?;
        let stored = file.take(end - start);
        let bytes: Box<dyn Read> = if self.is_stored_plain {
            Box::new(stored)
        } else {
            Box::new(DeflateDecoder::new(stored))
        };
        Ok(Checked { bytes: CrcReader::new(bytes), checksum: self.checksum })
    }
}

/// Fails at its end if the bytes did not have the checksum.
struct Checked<R> {
    bytes: CrcReader<R>,
    checksum: u32,
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.bytes.read(out)? {
            0 if !out.is_empty() && self.bytes.crc().sum() != self.checksum => {
                Err(io::Error::other(Error::Checksum))
            }
            len => Ok(len),
        }
    }
}

/// Writes `.npy` files as one archive, as `numpy.savez` does.
pub fn write<'a>(
    file: impl Write,
    arrays: impl IntoIterator<Item = (&'a str, impl Read)>,
) -> io::Result<()> {
    let mut archive = ZipArchiveWriter::new(file);
    let mut add = |(name, mut array): (&str, _)| {
        let name = format!("{name}.npy");
        let (mut entry, config) = archive.new_file(&name).start()?;
        let mut writer = config.wrap(&mut entry);
        io::copy(&mut array, &mut writer)?;
        let (_, descriptor) = writer.finish()?;
        entry.finish(descriptor).map(drop)
    };
    arrays.into_iter().try_for_each(&mut add).map_err(io::Error::other)?;
    archive.finish().map_err(io::Error::other)?.flush()
}
