//! The native half of the Python package. What users see, and all that touches NumPy, is in `gputape/`.

mod model;
mod tape;

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

mod errors {
    pyo3::import_exception!(gputape._errors, Error);
    pyo3::import_exception!(gputape._errors, InputError);
}

fn error(cause: impl ToString) -> PyErr {
    errors::Error::new_err(cause.to_string())
}

fn input_error(cause: impl ToString) -> PyErr {
    errors::InputError::new_err(cause.to_string())
}

/// Something that has `Rc`s within it, and that any thread may use in its turn.
struct Shared<T>(Mutex<T>);

// SAFETY: `new` and `with` take only closures that are `Send`, and that give only what is, so no `Rc` gets
// in or out. Drivers take calls from any thread.
unsafe impl<T> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// Other Python threads run meanwhile, here and in [`Shared::with`].
    fn new(py: Python, make: impl Send + FnOnce() -> PyResult<T>) -> PyResult<Shared<T>> {
        py.detach(|| make().map(|made| Shared(Mutex::new(made))))
    }

    fn with<R: Send>(&self, py: Python, work: impl Send + FnOnce(&mut T) -> R) -> R {
        py.detach(|| work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::tape::{Tape, serve};
}
