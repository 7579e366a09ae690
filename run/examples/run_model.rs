//! Runs a tape on the raw bytes of a file, and writes its last output to another.
//!
//! `run_model TAPE INPUT_INDEX INPUT_FILE OUTPUT_FILE [RUNS]`

use std::error::Error;
use std::{env, fs};

use gputape_run::Model;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [tape, index, input, output, rest @ ..] = &args[..] else {
        return Err("usage: run_model TAPE INPUT_INDEX INPUT_FILE OUTPUT_FILE [RUNS]".into());
    };
    let (index, input, runs) =
        (index.parse()?, fs::read(input)?, rest.first().map_or(Ok(1), |runs| runs.parse())?);

    let mut model = Model::load(tape)?;
    for _ in 0..runs {
        model.set_input(index, &input)?;
        model.run()?;
    }
    let last = model.outputs().len().saturating_sub(1);
    Ok(fs::write(output, model.output(last)?)?)
}
