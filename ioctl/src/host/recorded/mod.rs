//! A kernel driver's tape for `show`, `check` and `diff A B`, each of whose launches is a submission.
//!
//! The tape has memory as it was before and after every submission. So these give what the recorded GPU
//! computed, and need no device.

mod read;
mod results;
mod stepper;

use std::ops::Range;

use gputape_core::content::Hash;
use gputape_engine::work::{Action, Argument, Kernel, Launch, Step, Value};
use gputape_engine::{History, Subject, Work};
use gputape_tape::{Origin, Record};

pub use self::stepper::Stepper;
use super::{Reader, footprint};
use crate::ObjectId;

pub struct Recorded {
    /// Those that make, free and write objects.
    notes: Vec<(Origin, Record)>,
    /// Each step, and how many of the notes lead up to what it leaves in memory.
    steps: Vec<(Step, usize)>,
    objects: Vec<Object>,
    /// The launches of each submission that is unlike the earlier ones, and who can disassemble them.
    kernels: Vec<(Vec<footprint::Launch>, usize)>,
    readers: Vec<Box<dyn Reader>>,
    submissions: u64,
    limits: Vec<String>,
    /// The first submission whose end the tape does not have.
    unfinished: Option<usize>,
}

/// One of the driver's objects, or some bytes of one.
struct Object {
    id: ObjectId,
    name: String,
    /// The bytes that hold a time, which are given as zeros.
    times: Vec<Range<u64>>,
}

fn sizes(launch: &footprint::Launch) -> [Vec<u64>; 2] {
    [
        launch.groups.iter().zip(launch.local).map(|(groups, local)| groups * local).collect(),
        launch.local.into(),
    ]
}

impl Work for Recorded {
    fn step_count(&self) -> usize {
        self.steps.len()
    }

    fn step(&self, index: usize) -> Step {
        self.steps[index].0.clone()
    }

    fn launch_count(&self) -> u64 {
        self.submissions
    }

    /// The sizes are those of its first launch.
    fn launch(&self, index: usize) -> Option<Launch> {
        let step = &self.steps[index].0;
        let [global, local] =
            self.kernels[step.launch()?.1].0.first().map_or([vec![1], vec![1]], sizes);
        let argument = |(index, operand): (usize, &gputape_engine::work::Operand)| Argument {
            name: self.objects[operand.object].name.clone(),
            type_name: operand.element.map_or(String::new(), |it| format!("{}*", it.name())),
            value: Value::Memory(index),
        };
        let arguments = step.operands.iter().enumerate().map(argument).collect();
        Some(Launch { offset: None, global, local: Some(local), arguments })
    }

    fn kernel(&self, kernel: usize) -> Kernel {
        let launches = &self.kernels[kernel].0;
        let name = match &launches[..] {
            [] => "commands".into(),
            [only] => footprint::name(&only.code),
            [first, rest @ ..] => {
                format!("{}_and_{}_more", footprint::name(&first.code), rest.len())
            }
        };
        Kernel {
            name: name.into(),
            program: "a submission".into(),
            options: String::new(),
            parameters: Vec::new(),
            order_matters: false,
            is_disassembled: !launches.is_empty(),
        }
    }

    fn source(&self, kernel: usize) -> Option<Vec<u8>> {
        let (launches, reader) = &self.kernels[kernel];
        let mut text = String::new();
        for (index, launch) in launches.iter().enumerate() {
            let [global, local] = sizes(launch).map(|it| format!("{}x{}x{}", it[0], it[1], it[2]));
            text += &format!(
                "{}: global size {global}, local size {local}\n",
                footprint::name(&launch.code)
            );
            if launches[..index].iter().all(|earlier| earlier.code != launch.code) {
                text += &self.readers[*reader].listing(&launch.code);
            }
        }
        Some(text.into())
    }

    fn object_name(&self, object: usize) -> String {
        self.objects[object].name.clone()
    }

    fn touched(&self, index: usize) -> Vec<Range<u64>> {
        self.steps[index].0.operands.iter().map(|operand| operand.span.clone()).collect()
    }

    fn subject(&self, index: usize, operand: usize) -> Subject {
        let (step, _) = &self.steps[index];
        let operand = &step.operands[operand];
        Subject {
            call: step.call,
            name: step.name.into(),
            object: Some(self.object_name(operand.object)),
            size: operand.span.end - operand.span.start,
            history: History { element: operand.element, ..History::default() },
            ..Subject::default()
        }
    }

    fn recorded(&self, _: usize) -> Option<Vec<Hash>> {
        None
    }

    fn limits(&self) -> Vec<String> {
        self.limits.iter().cloned().chain(self.doubt()).collect()
    }

    fn doubt(&self) -> Option<String> {
        self.unfinished.map(|it| {
            format!(
                "the recording ends before submission {it} does, so its results are not on the tape"
            )
        })
    }
}

impl Recorded {
    fn is_read(&self, step: usize) -> bool {
        matches!(self.steps[step].0.action, Action::Read { .. })
    }
}
