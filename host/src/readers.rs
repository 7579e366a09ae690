//! Follows the kernel drivers' records through a tape, each with its own backend's reader.

use std::collections::BTreeSet;
use std::path::Path;

use gputape_ioctl::host::{Decoded, FormatError, Reader, Scene};
use gputape_ioctl::kinds;
use gputape_tape::{Contents, MissingContents, Record};

use crate::{BACKENDS, Call, Event, Note};

pub struct Readers {
    /// The open files and GPU memory objects, which all the readers share.
    pub scene: Scene,
    /// What the user should know of what was read.
    pub remarks: BTreeSet<String>,
    readers: Vec<Box<dyn Reader>>,
    with_contents: bool,
}

impl Readers {
    /// Readers that keep no object's contents, and so cannot disassemble.
    pub fn without_contents() -> Readers {
        Readers { with_contents: false, ..Readers::with_contents() }
    }

    pub fn with_contents() -> Readers {
        let readers = BACKENDS.iter().map(|backend| backend.reader()).collect();
        Readers { scene: Scene::default(), remarks: BTreeSet::new(), readers, with_contents: true }
    }

    /// Takes more names of registers from the folder that `--registers` names.
    pub fn learn_registers(&mut self, folder: &Path) -> Result<(), FormatError> {
        self.readers.iter_mut().try_for_each(|reader| reader.learn_registers(folder))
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
            Event::Enter(Call { raw: call, opencl: None, .. }) => {
                let Some(index) = self.backend(&call.entry) else { return };
                self.readers[index].enter(call, &self.scene, contents);
            }
            Event::Exit(Call { raw: call, opencl: None, .. }) => {
                let Some(index) = self.backend(&call.entry) else { return };
                self.readers[index].exit(call, &self.scene, contents);
            }
            Event::Note(Note { origin, record: note, .. }) => {
                self.scene.follow(*origin, note, contents);
                if self.with_contents {
                    let written = self.scene.write(note, contents, |_, _, _| ());
                    // The tape's problems name a block that is missing.
                    if let Err(large @ MissingContents::TooLarge(_)) = written {
                        self.remarks.insert(format!("some GPU memory is shown as zeros: {large}"));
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
        Call { raw: call, .. }: &Call,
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
