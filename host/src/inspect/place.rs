//! Where in a tape something was found.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use gputape_engine::Work;
use gputape_engine::work::Action;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub launch: Option<u64>,
    pub kernel: Option<Rc<str>>,
    pub arg: Option<usize>,
    pub parameter: Option<String>,
    pub object: Option<String>,
    pub call: u64,
    pub name: Cow<'static, str>,
    /// The program, which tells two kernels of one name apart.
    pub program: Option<String>,
}

impl Place {
    /// A step, or one of its operands. A read is put down to the last launch that could have written it.
    pub fn of(work: &dyn Work, index: usize, operand: Option<usize>) -> Place {
        let step = work.step(index);
        let operand = operand.map(|operand| &step.operands[operand]);
        let mut place = Place {
            arg: operand.and_then(|operand| operand.argument),
            object: operand.map(|operand| work.object_name(operand.object)),
            call: step.call,
            name: step.name.into(),
            ..Place::default()
        };
        match step.action {
            Action::Launch { number, kernel } => {
                let kernel = work.kernel(kernel);
                let parameter = place.arg.and_then(|index| kernel.parameters.get(index));
                place.parameter = parameter.filter(|name| !name.is_empty()).cloned();
                (place.launch, place.kernel) = (Some(number), Some(kernel.name));
                place.program = Some(kernel.program);
            }
            Action::Read { .. } => {
                let writer = work.subject(index, 0).history.writer;
                (place.kernel, place.launch) = writer.and_then(|writer| writer.kernel).unzip();
            }
            _ => {}
        }
        place
    }

    /// The shortest name of its argument or its object.
    pub fn argument(&self) -> String {
        let name = self.parameter.clone().or(self.object.clone());
        name.unwrap_or_default()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let launch = self.launch.zip(self.kernel.as_ref());
        match (launch, &self.program) {
            (Some((launch, kernel)), Some(_)) => {
                write!(f, "launch {launch}, kernel {kernel} (call {})", self.call)?
            }
            _ => write!(f, "call {}, {}", self.call, self.name)?,
        }
        let names = self.parameter.iter().chain(&self.object).map(String::as_str);
        let names = names.collect::<Vec<_>>().join(", ");
        match self.arg {
            Some(index) => write!(f, ", argument {index} ({names})")?,
            None if !names.is_empty() => write!(f, ", {names}")?,
            None => {}
        }
        match launch.filter(|_| self.program.is_none()) {
            Some((launch, kernel)) => write!(f, ", after launch {launch} of kernel {kernel}"),
            None => Ok(()),
        }
    }
}
