//! The library opens all that the command opens. It needs an OpenCL device.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use gputape_run::Model;

fn load_gzipped(bytes: &[u8]) -> Result<Model, gputape_run::Error> {
    let mut encoder = GzEncoder::new(tempfile::NamedTempFile::new().unwrap(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    Model::load(encoder.finish().unwrap())
}

#[test]
fn a_gzipped_tape_runs() {
    let mut model = load_gzipped(include_bytes!("advance.tape")).unwrap();
    model.set_input(0, &[0; 256]).unwrap();
    model.run().unwrap();
    assert_eq!(model.output(0).unwrap()[..4], [1, 0, 0, 0]);
}

#[test]
fn other_tools_traces_reach_their_backends() {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    // A GPU's id, a buffer's address, its contents, and a submission of them.
    let rd = words(&[13, 4, 630, 3, 12, 0x1_0000, 4, 0, 12, 4, 0x7010_8000, 6, 12, 0x1_0000, 1, 0]);
    let error = load_gzipped(&rd).err().map(|error| error.to_string());
    assert!(error.as_ref().is_none_or(|it| it.contains("/dev/kgsl-3d0")), "{error:?}");
    // IGT's traces have no contents.
    let error = load_gzipped(&words(&[0xdead_beef, 1])).err().unwrap().to_string();
    assert!(error.contains("no data"), "{error}");
}
