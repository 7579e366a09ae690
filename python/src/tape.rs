//! The launches of a tape, through the inspector that `show` uses.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use gputape_engine::work::{Argument, Value};
use gputape_host::inspect::{self, Inspector, When};
use gputape_host::npy::type_name;
use gputape_host::trial::{self, Audience, Court, Job};
use gputape_host::{level_of, worker};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::{Shared, error, input_error};

#[pyclass(frozen)]
pub struct Tape {
    inspector: Shared<Inspector>,
    /// The command that runs [`serve`].
    worker: Vec<OsString>,
    _scratch: tempfile::TempDir,
}

/// Lets Ctrl-C end a wait.
#[derive(Default)]
struct Signals(RefCell<Option<PyErr>>);

impl Audience for Signals {
    fn is_interrupted(&self) -> bool {
        let mut raised = self.0.borrow_mut();
        *raised = raised.take().or_else(|| Python::attach(|py| py.check_signals()).err());
        raised.is_some()
    }
}

fn raise(cause: inspect::Error) -> PyErr {
    match cause {
        inspect::Error::Trial(_) | inspect::Error::Stopped(_) => error(cause),
        _ => input_error(cause),
    }
}

fn number(launch: i64) -> PyResult<u64> {
    launch.try_into().map_err(|_| input_error("launches are numbered from 0"))
}

#[pymethods]
impl Tape {
    #[new]
    fn new(
        py: Python,
        path: PathBuf,
        device: Option<String>,
        worker: Vec<OsString>,
    ) -> PyResult<Tape> {
        let scratch = gputape_host::scratch().map_err(error)?;
        let inspector = Shared::new(py, || {
            let tape = Rc::new(gputape_host::open(&path).map_err(error)?);
            let job = Job { device, ..Job::new(&path, scratch.path(), level_of(&tape)) };
            Inspector::new(tape, job).map_err(raise)
        })?;
        Ok(Tape { inspector, worker, _scratch: scratch })
    }

    /// The number, the call and the kernel of each.
    fn launches(&self, py: Python) -> Vec<(u64, u64, String)> {
        self.inspector.with(py, |inspector| {
            let launches = inspector.launches().into_iter();
            launches.map(|it| (it.number, it.call, it.kernel.to_string())).collect()
        })
    }

    /// The name and the type of each, and its value as JSON unless it is memory.
    fn arguments(
        &self,
        py: Python,
        launch: i64,
    ) -> PyResult<Vec<(String, String, Option<String>)>> {
        let described = |Argument { name, type_name, value, .. }| {
            let value = match value {
                Value::Memory(_) => None,
                Value::Local(size) => Some(size.to_string()),
                Value::Plain(shown) => Some(shown.to_json().to_string()),
            };
            (name, type_name, value)
        };
        self.inspector.with(py, |inspector| {
            let launch = inspector.launch(number(launch)?).map_err(raise)?;
            Ok(launch.arguments.into_iter().map(described).collect())
        })
    }

    /// An argument's bytes, type and shape.
    fn array<'py>(
        &self,
        py: Python<'py>,
        launch: i64,
        argument: &str,
        is_before: bool,
    ) -> PyResult<(Bound<'py, PyByteArray>, String, Vec<u64>)> {
        let (launch, when) = (number(launch)?, if is_before { When::Before } else { When::After });
        let (program, script) = self.worker.split_first().ok_or_else(|| error("no worker"))?;
        let array = self.inspector.with(py, |inspector| {
            let mut signals = Signals::default();
            let court = &mut Court {
                script: script.into(),
                ..Court::new(Some(program.into()), &mut signals)
            };
            let index = inspector.argument(launch, argument);
            let array = index.and_then(|index| inspector.array(launch, index, when, court));
            array.map_err(|cause| signals.0.take().unwrap_or_else(|| raise(cause)))
        })?;
        Ok((PyByteArray::new(py, &array.bytes), type_name(array.element), array.shape))
    }
}

/// Is a worker, on standard input and output.
#[pyfunction]
pub fn serve() -> PyResult<()> {
    Ok(worker::serve_stdio(|channel| trial::serve(None, channel))?)
}
