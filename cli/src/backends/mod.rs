//! The backends for kernel drivers, and what follows all of them through a tape.

mod summary;
pub mod trim;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use gputape_backend_opencl::model::Event;
use gputape_host::BACKENDS;
pub use gputape_host::backends::{schema, submissions, weigh};
use gputape_ioctl::host::{Decoded, Reader, Scene};
use gputape_ioctl::kinds;
use gputape_tape::{Call, Contents, MissingContents, Record};

pub use self::summary::KernelSummary;
use crate::terminal;

/// A reader of each backend, and the scene that they share.
pub struct Readers {
    pub scene: Scene,
    readers: Vec<Box<dyn Reader>>,
    with_contents: bool,
}

impl Readers {
    /// Without `with_contents`, every object's image stays empty.
    pub fn new(registers: Option<&Path>, with_contents: bool) -> Result<Readers> {
        let readers = BACKENDS
            .iter()
            .map(|backend| backend.reader(registers).map_err(|error| anyhow!(error)));
        Ok(Readers {
            scene: Scene::default(),
            readers: readers.collect::<Result<_>>()?,
            with_contents,
        })
    }

    /// The index of the backend that a record is for.
    fn backend(&self, record: &Record) -> Option<usize> {
        let driver = kinds::is_shared(record.kind.id).then(|| self.scene.file_of(record)).flatten();
        BACKENDS.iter().position(|backend| {
            backend.owns(record.kind.id) || driver.is_some_and(|file| file.driver == backend.name())
        })
    }

    pub fn see(&mut self, event: &Event, contents: Contents) {
        match event {
            Event::OtherEnter(_, call) => {
                let Some(index) = self.backend(&call.entry) else { return };
                self.readers[index].enter(call, &self.scene, contents);
            }
            Event::OtherExit(_, call) => {
                let Some(index) = self.backend(&call.entry) else { return };
                self.readers[index].exit(call, &self.scene, contents);
            }
            Event::Note(origin, note) => {
                self.scene.follow(*origin, note, contents);
                if self.with_contents {
                    let written = self.scene.write(note, contents, |_, _, _| ());
                    // The tape's problems name a block that is missing.
                    if let Err(large @ MissingContents::TooLarge(_)) = written {
                        terminal::warn(format_args!("some GPU memory is shown as zeros: {large}"));
                    }
                }
                let Some(index) = self.backend(note) else { return };
                self.readers[index].note(note, &self.scene, contents);
            }
            _ => {}
        }
    }

    /// Decodes the call that has just been entered, and says whether it had any commands.
    pub fn disassemble(
        &mut self,
        call: &Rc<Call>,
        contents: Contents,
        out: &mut dyn FnMut(Decoded),
    ) -> bool {
        let mut any = false;
        if let Some(index) = self.backend(&call.entry) {
            self.readers[index].disassemble(call, &self.scene, contents, &mut |decoded| {
                any = true;
                out(decoded);
            });
        }
        any
    }

    /// The driver and the name of each GPU that has been met.
    pub fn devices(&self) -> Vec<(&'static str, String)> {
        let named = BACKENDS.iter().zip(&self.readers);
        named.filter_map(|(backend, reader)| Some((backend.name(), reader.device()?))).collect()
    }
}
