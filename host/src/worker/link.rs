//! One direction of a byte stream, which can give up on a far end that has fallen silent.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};

pub struct Link {
    file: File,
    patience: Option<Duration>,
}

impl Link {
    pub fn new(pipe: impl Into<OwnedFd>) -> Link {
        Link { file: pipe.into().into(), patience: None }
    }

    /// From now on, a read or a write fails once it has moved nothing for this long.
    pub fn limit(&mut self, patience: Duration) -> io::Result<()> {
        self.patience = Some(patience);
        Ok(fcntl_setfl(&self.file, OFlags::NONBLOCK)?)
    }

    fn when(
        &mut self,
        ready: PollFlags,
        mut work: impl FnMut(&mut File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match work(&mut self.file) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            let limit = self.patience.and_then(|patience| Timespec::try_from(patience).ok());
            if poll(&mut [PollFd::new(&self.file, ready)], limit.as_ref())? == 0 {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }
}

impl Read for Link {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.when(PollFlags::IN, |file| file.read(bytes))
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when(PollFlags::OUT, |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn silence_is_an_error_in_both_directions() {
    let (reader, writer) = io::pipe().unwrap();
    let [mut reader, mut writer] = [Link::new(reader), Link::new(writer)];
    reader.limit(Duration::from_millis(1)).and(writer.limit(Duration::from_millis(1))).unwrap();
    assert_eq!(reader.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert_eq!(writer.write_all(&[7; 1 << 20]).unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert!(reader.read(&mut [0]).is_ok());
}
