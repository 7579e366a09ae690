//! The body of a model's `model.c`: tables of its memories and links, and its step, over `support.h`.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use gputape_engine::Stop;
use gputape_engine::model::{CBody, Manifest, Port, Slot};
use gputape_tape::Tape;

use super::Region;
use super::link::COMMANDS;
use super::network::{Batch, Network};

const MAKEFILE: &str = "\
# It needs only the device. `make alone` builds the same program with no C library, as a static file.
.DEFAULT_GOAL := run
alone: alone.c model.c model.h support.h
\t$(CC) -std=c99 -Os -Wall -Wextra -static -nostdlib -ffreestanding -fno-stack-protector -o $@ alone.c -lgcc";

/// Writes a model's data to a folder.
pub fn export(tape: &Tape, manifest: &Manifest, folder: &Path) -> Result<CBody, Stop> {
    let mut network = super::tape::read(tape)?;
    let damaged = || Stop::Refused("its list of inputs and outputs does not fit its step".into());
    let step = step(&network, manifest).ok_or_else(damaged)?;
    // An upload that is no input keeps its bytes in memory of the GPU's that no shader uses.
    for (index, (region, bytes)) in network.uploads.iter().enumerate() {
        let mut first = gputape_ioctl::host::Image::default();
        let is_input = input(manifest, index).is_some();
        first.write(0, if is_input { &[] } else { bytes }, |_, _, _| ());
        network.memories.push(super::network::Memory {
            size: if is_input { 0 } else { region.len },
            first,
            changes: true,
        });
    }
    let memories = write_files(&network, folder)
        .map_err(|error| Stop::Refused(format!("cannot write it: {error}")))?;
    let links = network
        .links
        .iter()
        .map(|it| format!("    {{{}, {}, {}}},\n", it.word, it.memory, it.offset));
    let sizes =
        |ports: &[Port]| String::from_iter(ports.iter().map(|port| format!("{}, ", port.bytes)));
    let code = format!(
        "/* A recorded model for the {gpu}. */\n\
         #define CHIP {chip:#x}\n#define MEMORIES {count}\n\
         #define INPUT_SIZES {{{inputs}0}}\n#define OUTPUT_SIZES {{{outputs}0}}\n\
         #define CONTENTS {{ \\\n{memories}}}\n#define LINKS {{ \\\n{links}}}\n#include \"support.h\"\n\n\
         static int step(struct model *m, const void *const *inputs, void *const *outputs) {{\n    \
         (void)inputs;\n{step}    return 0;\n}}\n",
        gpu = network.gpu,
        chip = network.gpu.chip_id,
        count = network.memories.len(),
        inputs = sizes(&manifest.inputs),
        outputs = sizes(&manifest.outputs),
        memories = memories.replace('\n', " \\\n"),
        links = String::from_iter(links).replace('\n', " \\\n"),
    );
    Ok(CBody { code, libraries: MAKEFILE })
}

/// Returns the rows of the table of memories.
fn write_files(network: &Network, folder: &Path) -> io::Result<String> {
    fs::write(folder.join("support.h"), include_str!("support.h"))?;
    fs::write(folder.join("alone.c"), include_str!("alone.c"))?;
    let mut data = BufWriter::new(File::create(folder.join("data.bin"))?);
    let (mut rows, mut offset) = (String::new(), 0);
    for memory in &network.memories {
        let len =
            memory.first.written().iter().last().map_or(0, |pages| pages.end.min(memory.size));
        memory.first.pieces(0..len).try_for_each(|(_, bytes)| data.write_all(bytes))?;
        let _ = writeln!(
            rows,
            "    {{{}, {offset}, {len}, {}}},",
            memory.size,
            u8::from(memory.changes)
        );
        offset += len;
    }
    data.flush().and(Ok(rows))
}

fn input(manifest: &Manifest, upload: usize) -> Option<(usize, &Port)> {
    manifest
        .inputs
        .iter()
        .enumerate()
        .find(|(_, port)| matches!(port.slot, Slot::Upload(it) if it == upload))
}

/// `None` unless each port has the size of its transfer, for a port is the caller's memory.
fn step(network: &Network, manifest: &Manifest) -> Option<String> {
    let (mut code, mut at_end) = (String::new(), String::new());
    let copy = |to: &str, from: &str, len: u64| format!("    memcpy({to}, {from}, {len});\n");
    let place = |it: Region| format!("m->bytes[{}] + {}", it.memory, it.start);
    let output = |download: usize| {
        let is_it = |port: &Port| matches!(port.slot, Slot::Download(it) if it == download);
        let (index, len) =
            (manifest.outputs.iter().position(is_it)?, network.downloads.get(download)?.len);
        (manifest.outputs[index].bytes == len).then(|| (format!("(char *)outputs[{index}]"), len))
    };
    for (index, port) in manifest.inputs.iter().enumerate() {
        let Slot::Arguments(all) = &port.slot else { continue };
        for &argument in all {
            let start = network.value(argument).filter(|_| port.bytes == 4)? as u64 * 4;
            code += &copy(
                &place(Region { memory: COMMANDS, start, len: 4 }),
                &format!("inputs[{index}]"),
                4,
            );
        }
    }
    for Batch { uploads, words, downloads } in network.batches.iter().cloned() {
        for upload in uploads {
            let region = network.uploads[upload].0;
            let source = match input(manifest, upload) {
                Some((index, port)) => {
                    (port.bytes == region.len).then(|| format!("inputs[{index}]"))?
                }
                None => format!("m->bytes[{}]", network.memories.len() + upload),
            };
            for passed in manifest.passed.iter().filter(|it| it.upload == upload) {
                let (result, len) = output(passed.download)?;
                (region.len.checked_add(passed.offset as u64)? <= len && source.starts_with('m'))
                    .then_some(())?;
                *if passed.is_state { &mut at_end } else { &mut code } +=
                    &copy(&source, &format!("{result} + {}", passed.offset), region.len);
            }
            code += &copy(&place(region), &source, region.len);
        }
        let _ = writeln!(
            code,
            "    if (submit(m, {}, {}))\n        return 1;",
            words.start,
            words.len()
        );
        for download in downloads {
            let (result, len) = output(download)?;
            code += &copy(&result, &place(network.downloads[download]), len);
        }
    }
    Some(code + &at_end)
}
