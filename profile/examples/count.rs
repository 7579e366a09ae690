//! `cargo run --example count -- TAPE METRIC...` prints what each pass sees, and then the joined values.

use gputape_profile::{Error, Options, Profiler};

fn main() -> Result<(), Error> {
    let mut arguments = std::env::args().skip(1);
    let (tape, metrics) = (arguments.next().unwrap_or_default(), arguments.collect::<Vec<_>>());
    let profiler = Profiler::open(tape, &metrics, Options::default())?;
    println!("{} passes on {}", profiler.passes(), profiler.device());
    let profile = profiler.run(|pass, dispatch| println!("pass {pass} ran {}", dispatch.kernel))?;
    for launch in &profile.launches {
        for reading in &launch.readings {
            println!("{} {} {}: {:?}", launch.launch, launch.kernel, reading.name, reading.value);
        }
    }
    Ok(())
}
