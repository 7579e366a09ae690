//! What a program's file says about how it is loaded, which decides the library that it can take.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::{Result, bail};
use gputape_tape::text;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};

use crate::injected::Libc;

/// The kernel follows no longer chain of `#!` lines.
const MAX_SCRIPTS: usize = 4;
const OWN_MACHINE: elf::Machine =
    if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };

#[derive(Debug, Default, PartialEq)]
pub struct Program {
    /// `None` if it is not an ELF file, or cannot be read.
    elf: Option<Elf>,
    is_privileged: bool,
}

#[derive(Debug, PartialEq)]
struct Elf {
    is_32_bit: bool,
    is_foreign: bool,
    /// The file name of its dynamic linker.
    linker: Option<Vec<u8>>,
}

impl Program {
    /// Looks at the program, or at the interpreter if it is a script.
    pub fn inspect(word: &OsStr) -> Program {
        let Some(mut path) = super::launch::locate(word) else { return Program::default() };
        for _ in 0..MAX_SCRIPTS {
            let mut head = [0; 256];
            let _ = File::open(&path).and_then(|file| file.read_at(&mut head, 0));
            let Some(line) = head.strip_prefix(b"#!") else { break };
            let interpreter =
                line.trim_ascii_start().split(|byte| b" \t\n\0".contains(byte)).next();
            path = OsStr::from_bytes(interpreter.unwrap_or_default()).into();
            if !path.is_file() {
                return Program::default();
            }
        }
        let is_privileged = fs::metadata(&path).is_ok_and(|found| {
            found.mode() & 0o4000 != 0 && found.uid() != rustix::process::getuid().as_raw()
                || found.mode() & 0o2000 != 0 && found.gid() != rustix::process::getgid().as_raw()
        });
        Program { elf: Elf::read(&path), is_privileged }
    }

    /// The library to preload. It is an error if any would keep the program from starting. One that
    /// only ignores the library is run, because its children may take it.
    pub fn libc(&self, word: &OsStr) -> Result<Libc> {
        let Some(elf) = &self.elf else { return Ok(Libc::of_system()) };
        let linker = elf.linker.as_deref().unwrap_or_default();
        let libc = match linker {
            b"linker" | b"linker64" => Libc::Bionic,
            _ if linker.starts_with(b"ld-linux") => Libc::Glibc,
            _ => Libc::of_system(),
        };
        let why = match libc {
            _ if linker.starts_with(b"ld-musl") => {
                "it is linked against musl, and gputape has libraries only for glibc and bionic"
                    .into()
            }
            Libc::Bionic if elf.is_32_bit && !linker.is_empty() => THIRTY_TWO.into(),
            _ if libc.library().is_none() => libc.lacking(),
            _ => return Ok(libc),
        };
        bail!("cannot record {}: {why}", text::path(word.as_ref()))
    }

    /// What the tape lacks because the program ignores the library, if it does. `is_loaded` says
    /// whether any process has taken it.
    pub fn missed(&self, word: &OsStr, is_loaded: bool) -> Option<String> {
        let name = Path::new(word).file_name()?;
        let is_linker =
            ["ld-linux", "ld.so"].iter().any(|it| name.as_bytes().starts_with(it.as_bytes()));
        let why = match self.elf.as_ref()? {
            Elf { is_32_bit: true, .. } => "is a 32-bit program",
            Elf { is_foreign: true, .. } => "is for another processor",
            Elf { linker: None, .. } if !is_linker => "is linked statically",
            _ if is_loaded => return None,
            _ if self.is_privileged => "is setuid or setgid",
            _ => "did not load gputape's library",
        };
        Some(format!("any calls of {}, which {why}", text::path(name.as_ref())))
    }

    /// Why the library did not get into the program.
    pub fn obstacle(&self) -> &'static str {
        match &self.elf {
            Some(Elf { is_32_bit: true, .. }) => THIRTY_TWO,
            Some(Elf { is_foreign: true, .. }) => {
                "it is for another processor; record it with the gputape that `cargo xtask dist` builds for that one"
            }
            Some(Elf { linker: None, .. }) => {
                "it is linked statically, so no library can be loaded into it; link it dynamically"
            }
            _ if self.is_privileged => {
                "it is setuid or setgid, so the system would not load gputape's library into it; record a copy without that bit"
            }
            _ => {
                "gputape's library never got into it, which happens when a program is linked statically or has file capabilities"
            }
        }
    }
}

const THIRTY_TWO: &str = "it is a 32-bit program, and only 64-bit ones can be recorded";

impl Elf {
    fn read(path: &Path) -> Option<Elf> {
        let file = ReadCache::new(File::open(path).ok()?);
        Elf::parse::<FileHeader64<_>>(&file).or_else(|| Elf::parse::<FileHeader32<_>>(&file))
    }

    fn parse<H: FileHeader<Endian = Endianness>>(file: &ReadCache<File>) -> Option<Elf> {
        let header = H::parse(file).ok()?;
        let endian = header.endian().ok()?;
        let mut segments = header.program_headers(endian, file).ok()?.iter();
        let path = segments.find_map(|segment| segment.interpreter(endian, file).ok()?);
        Some(Elf {
            is_32_bit: !header.is_type_64(),
            is_foreign: header.e_machine(endian) != OWN_MACHINE,
            linker: path.and_then(|path| path.rsplit(|&byte| byte == b'/').next()).map(Vec::from),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An ELF file with one segment, which names `linker` unless that is empty.
    fn elf(is_32_bit: bool, linker: &str) -> Vec<u8> {
        let mut bytes = vec![0; 128];
        // Where the header has the segments' place, size and count, and a segment its offset and size.
        let (class, places, stride) =
            if is_32_bit { (1, [28, 42, 44, 68, 80], 32) } else { (2, [32, 54, 56, 72, 96], 56) };
        bytes[..7].copy_from_slice(&[0x7f, b'E', b'L', b'F', class, 1, 1]);
        for (place, value) in places.into_iter().zip([64, stride, 1, 128, linker.len() as u8 + 1]) {
            bytes[place] = value;
        }
        bytes[18] = OWN_MACHINE.0 as u8;
        bytes[64] = if linker.is_empty() { elf::PT_LOAD } else { elf::PT_INTERP }.0 as u8;
        [&bytes, linker.as_bytes(), b"\0"].concat()
    }

    #[test]
    fn a_program_is_known_by_its_linker_even_behind_a_script() {
        let folder = tempfile::tempdir().unwrap();
        let (binary, script) = (folder.path().join("binary"), folder.path().join("script"));
        fs::write(&script, format!("#! {} -x\n", binary.display())).unwrap();
        let inspect = |bytes: &[u8]| {
            fs::write(&binary, bytes).unwrap();
            let program = Program::inspect(binary.as_os_str());
            assert_eq!(program, Program::inspect(script.as_os_str()));
            program
        };
        let refusal = |bytes: &[u8]| inspect(bytes).libc("it".as_ref()).unwrap_err().to_string();
        let glibc = elf(false, "/lib64/ld-linux-x86-64.so.2");
        assert_eq!(inspect(&glibc).libc("it".as_ref()).unwrap(), Libc::Glibc);
        assert!(refusal(&elf(false, "/system/bin/linker64")).contains("bionic"));
        assert!(refusal(&elf(true, "/system/bin/linker")).contains("32-bit"));
        assert!(refusal(&elf(false, "/lib/ld-musl-aarch64.so.1")).contains("musl"));
        assert!(inspect(&elf(false, "")).obstacle().starts_with("it is linked statically"));
        assert!(inspect(&elf(true, "/lib/ld-linux.so.2")).obstacle().contains("32-bit"));
        assert_eq!(inspect(&glibc[..20]).elf, None);
    }
}
