//! Finds the launch and the argument that a user names, or lists those that there are.

use gputape_engine::work::{Launch, Value};
use gputape_tape::text;

use super::{Mishap, memory_arguments};
use crate::findings::Stopped;
use crate::trial;
use crate::worker::Position;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trial(#[from] trial::Error),
    #[error("it has no launch at all")]
    NoLaunches,
    #[error("there is no launch {asked}: {}", match count {
        1 => "it has only launch 0".into(),
        _ => format!("its {count} launches are numbered 0 to {}", count - 1),
    })]
    NoSuchLaunch { asked: u64, count: u64 },
    #[error("launch {0} never ran, because an event that it waited for failed or was never set")]
    NeverRan(u64),
    #[error("launch {launch} has no argument \"{}\"; it has {choices}", text::escape(asked))]
    NoSuchArgument { launch: u64, asked: String, choices: String },
    #[error("argument {asked} of launch {launch} is {what}; those with contents are {choices}")]
    NotMemory { launch: u64, asked: String, what: String, choices: String },
    /// The driver crashed, hung or refused a call.
    #[error("{0}")]
    Stopped(String),
}

impl Error {
    pub(super) fn of(mishap: Mishap, position: &Position) -> Error {
        match mishap {
            Mishap::Fatal(error) => Error::Trial(error),
            Mishap::Failed(reason) => Error::Stopped(reason),
            Mishap::Trouble(trouble) => {
                Error::Stopped(Stopped::at(&trouble, position.clone()).to_string())
            }
        }
    }
}

pub(super) fn no_launch(asked: u64, count: u64) -> Error {
    match count {
        0 => Error::NoLaunches,
        _ if asked < count => Error::NeverRan(asked),
        _ => Error::NoSuchLaunch { asked, count },
    }
}

pub(super) fn argument(number: u64, launch: &Launch, given: &str) -> Result<usize, Error> {
    let (given, all) = (given.trim(), 0..launch.arguments.len());
    let by_name = || launch.arguments.iter().position(|it| !given.is_empty() && it.name == given);
    given.parse().ok().filter(|index| all.contains(index)).or_else(by_name).ok_or_else(|| {
        Error::NoSuchArgument { launch: number, asked: given.into(), choices: list(launch, all) }
    })
}

/// The operand behind an argument.
pub(super) fn memory(number: u64, launch: &Launch, index: usize) -> Result<usize, Error> {
    let index = argument(number, launch, &index.to_string())?;
    let what = match &launch.arguments[index].value {
        Value::Memory(operand) => return Ok(*operand),
        Value::Local(_) => "local memory, which lasts only while the kernel runs".into(),
        Value::Plain(value) => format!("the plain value {value}"),
    };
    let choices = list(launch, memory_arguments(launch).map(|(index, _)| index));
    Err(Error::NotMemory { launch: number, asked: label(launch, index), what, choices })
}

fn label(launch: &Launch, index: usize) -> String {
    match launch.arguments[index].name.as_str() {
        "" => index.to_string(),
        name => format!("{index} ({name})"),
    }
}

fn list(launch: &Launch, indices: impl Iterator<Item = usize>) -> String {
    let labels: Vec<_> = indices.map(|index| label(launch, index)).collect();
    if labels.is_empty() { "none".into() } else { labels.join(", ") }
}
