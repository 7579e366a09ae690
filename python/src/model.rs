//! A model's runtime. Python fills and reads its ports in place.

use std::path::PathBuf;

use gputape_host::model::{self, Count, Port, Runtime, Sequence, describe, header};
use gputape_host::npy::{Header, type_name};
use pyo3::prelude::*;

use crate::{Shared, error, input_error};

/// A port's name, type and shape.
type Described = (String, String, Vec<u64>);
/// The address and the size of a port's bytes.
type Span = (usize, usize);

#[pyclass(frozen)]
pub struct Model(Shared<Runtime>);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, path: PathBuf, device: Option<String>) -> PyResult<Model> {
        Shared::new(py, || Runtime::load(&path, device.as_deref()).map_err(error)).map(Model)
    }

    /// The inputs and the outputs.
    fn ports(&self, py: Python) -> (Vec<Described>, Vec<Described>) {
        let described = |port: &Port| {
            let Header { element, shape } = header(port);
            (port.name.clone(), type_name(element), shape)
        };
        self.0.with(py, |runtime| {
            let model::Manifest { inputs, outputs, .. } = runtime.manifest();
            (inputs.iter().map(described).collect(), outputs.iter().map(described).collect())
        })
    }

    /// Where those are, for as long as the model lives.
    fn memory(&self, py: Python) -> PyResult<(Vec<Span>, Vec<Span>)> {
        self.0.with(py, |runtime| {
            let counts = (runtime.manifest().inputs.len(), runtime.manifest().outputs.len());
            let inputs = (0..counts.0)
                .map(|index| runtime.input(index).map(|it| (it.as_mut_ptr() as usize, it.len())));
            let inputs = inputs.collect::<Result<_, _>>().map_err(error)?;
            let outputs = (0..counts.1)
                .map(|index| runtime.output(index).map(|it| (it.as_ptr() as usize, it.len())));
            Ok((inputs, outputs.collect::<Result<_, _>>().map_err(error)?))
        })
    }

    /// Given a `dtype.str` and a shape for each input, the length of the results' leading axis if they have
    /// one, and whether each array has other bytes for each frame.
    fn fit(
        &self,
        py: Python,
        arrays: Vec<(String, Vec<u64>)>,
    ) -> PyResult<(Option<u64>, Vec<bool>)> {
        let count = |(port, (descr, shape)): (&Port, &(String, Vec<u64>))| {
            let (name, wanted) = (&port.name, describe(port));
            let refuse = |cause| input_error(format!("input {name} takes {wanted}, and {cause}"));
            Count::of(port, &Header::of(descr, shape).map_err(refuse)?).map_err(input_error)
        };
        self.0.with(py, |runtime| {
            let ports = &runtime.manifest().inputs;
            let counts = ports.iter().zip(&arrays).map(count).collect::<PyResult<Vec<_>>>()?;
            let sequence = Sequence::of(ports, &counts).map_err(input_error)?;
            let frames = (sequence.0 != Count::One).then(|| sequence.frames());
            Ok((frames, counts.into_iter().map(Count::varies).collect()))
        })
    }

    fn step(&self, py: Python) -> PyResult<()> {
        self.0.with(py, |runtime| runtime.step().map_err(error))
    }

    fn reset(&self, py: Python) -> PyResult<()> {
        self.0.with(py, |runtime| runtime.reset().map_err(error))
    }
}
