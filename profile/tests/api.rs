//! The library as a caller sees it. It needs an OpenCL device.

use gputape_profile::{Options, Profiler, Value};

#[test]
fn observes_each_chosen_dispatch() {
    let tape = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/tapes/format-1.tape");
    let mut options = Options::default();
    (options.launches, options.repeats) = (0..2, 2);
    let profiler = Profiler::open(tape, &["work_items", "kgsl.SP.0"], options).unwrap();
    assert_eq!(profiler.passes(), 1);
    let mut seen = Vec::new();
    let profile = profiler.run(|pass, it| seen.push(format!("{pass} {}", it.kernel))).unwrap();
    assert_eq!(seen, ["0 advance", "0 scaled", "0 advance", "0 scaled"]);
    assert_eq!(profile.launches[1].value("work_items"), Some(&Value::Number(64.0)));
    assert!(matches!(profile.launches[1].value("kgsl.SP.0"), Some(Value::Unavailable(_))));
    assert!(Profiler::open(tape, &["bogus"], Options::default()).is_err());
}

#[test]
fn opens_a_gzipped_tape() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut encoder = flate2::write::GzEncoder::new(file, flate2::Compression::fast());
    let tape = include_bytes!("../../cli/tests/tapes/format-1.tape");
    std::io::Write::write_all(&mut encoder, tape).unwrap();
    let profiler = Profiler::open(encoder.finish().unwrap(), &["work_items"], Options::default());
    assert_eq!(profiler.unwrap().run(|_, _| ()).unwrap().launches[0].launch, 0);
}
