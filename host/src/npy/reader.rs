//! Reads an array piece by piece, in bounded memory.

use std::io::{self, Read, Seek, SeekFrom};

use tempfile::SpooledTempFile;

use super::{Error, Header};

/// About this much of an array in Fortran order is in memory at once.
const BATCH_LEN: u64 = 32 << 20;

/// Gives a `.npy` file's bytes as little-endian ones in C order, however it stores them.
pub struct Reader<R> {
    pub header: Header,
    file: R,
    is_big_endian: bool,
    turned: Option<Turned>,
}

impl<R: Read> Reader<R> {
    pub fn new(mut file: R) -> Result<Reader<R>, Error> {
        let (header, layout) = Header::read(&mut file)?;
        let turned = layout.fortran_shape.map(|shape| Turned::new(&mut file, shape, header.size()));
        Ok(Reader {
            turned: turned.transpose()?,
            header,
            file,
            is_big_endian: layout.is_big_endian,
        })
    }

    /// Fills `out` with the next elements.
    pub fn read(&mut self, out: &mut [u8]) -> Result<(), Error> {
        match &mut self.turned {
            Some(turned) => turned.read_exact(out),
            None => self.file.read_exact(out),
        }?;
        if self.is_big_endian {
            out.chunks_exact_mut(self.header.element.size).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    /// Reads past what is left, since an archive's checksum is tested only at the end.
    pub fn skip_rest(&mut self) -> Result<(), Error> {
        Ok(io::copy(&mut self.file, &mut io::sink()).map(drop)?)
    }

    /// Fails unless the file ends where the array does.
    pub fn finish(&mut self) -> Result<(), Error> {
        if self.file.read(&mut [0])? == 0 { Ok(()) } else { Err(Error::Long) }
    }
}

/// An array in Fortran order. Each row, which is one index of its first axis, lies all over the file.
struct Turned {
    stored: SpooledTempFile,
    shape: Vec<u64>,
    item_size: u64,
    next_row: u64,
    /// Some rows in C order.
    batch: io::Cursor<Vec<u8>>,
}

impl Turned {
    fn new(file: &mut impl Read, shape: Vec<u64>, size: u64) -> Result<Turned, Error> {
        let mut stored = tempfile::spooled_tempfile(BATCH_LEN as usize);
        if io::copy(&mut file.take(size), &mut stored)? != size {
            return Err(Error::Short);
        }
        let item_size = size / shape.iter().product::<u64>();
        Ok(Turned { stored, shape, item_size, next_row: 0, batch: io::Cursor::default() })
    }

    fn load_batch(&mut self) -> io::Result<()> {
        let (all_rows, sides, item) = (self.shape[0], &self.shape[1..], self.item_size);
        let columns: u64 = sides.iter().product();
        let rows = (BATCH_LEN / (columns * item)).max(1).min(all_rows - self.next_row);
        let (mut column, batch) = (vec![0; (rows * item) as usize], self.batch.get_mut());
        batch.resize((rows * columns * item) as usize, 0);
        for stored_at in 0..columns {
            self.stored.seek(SeekFrom::Start((stored_at * all_rows + self.next_row) * item))?;
            self.stored.read_exact(&mut column)?;
            let turn = |(at, rest): (u64, u64), side: &u64| (at * side + rest % side, rest / side);
            let (at, _) = sides.iter().fold((0, stored_at), turn);
            for (row, bytes) in (0..).zip(column.chunks_exact(item as usize)) {
                batch[((row * columns + at) * item) as usize..][..bytes.len()]
                    .copy_from_slice(bytes);
            }
        }
        self.next_row += rows;
        self.batch.rewind()
    }
}

impl Read for Turned {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.batch.position() == self.batch.get_ref().len() as u64 {
            self.load_batch()?;
        }
        self.batch.read(out)
    }
}
