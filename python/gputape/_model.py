"""A model from `gputape model`."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import Error, InputError

# For how many combinations of types and shapes a model remembers that they fit.
_REMEMBERED = 64


@dataclass(frozen=True)
class Port:
    """One frame of an input or an output. It is flat if its shape is not known, and bytes if its type is not."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class _Memory:
    """Shows NumPy a port's own bytes, and keeps their model alive."""

    def __init__(self, owner: _native.Model, address: int, size: int) -> None:
        self.owner = owner
        self.__array_interface__ = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}


@dataclass(frozen=True)
class _Plan:
    """Where arrays of some types and shapes go, and where their results come from."""

    # The length of the results' leading axis, if they have one.
    frames: int | None
    # Views of the model's memory. An input that has a frame for each step is marked.
    inputs: list[tuple[NDArray[Any], bool]]
    outputs: list[tuple[str, NDArray[Any]]]


class Model:
    """A model whose kernels are built and whose weights are on a device.

    `device` is an index from `gputape devices`, or part of a name. Other threads run while it works, and
    those that share a model take turns.
    """

    def __init__(self, path: str | os.PathLike[str], device: str | int | None = None) -> None:
        native = _native.Model(os.fspath(path), None if device is None else str(device))
        self._native: _native.Model | None = native
        self._lock = threading.Lock()
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self.inputs, self.outputs = (
            {name: Port(name, np.dtype(dtype), tuple(shape)) for name, dtype, shape in ports}
            for ports in native.ports()
        )
        self._names = tuple(self.inputs)

    def run(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        """Runs a frame, and gives a new array for each output.

        An array with one more leading axis than its input is a sequence of frames. State is carried through
        it, and each output gets that axis too. An array must have its input's type, in either byte order.
        Python's own numbers and lists are converted.
        """
        arrays = self._arrays(inputs)
        key = tuple([(array.dtype, array.shape) for array in arrays])
        with self._lock:
            native = self._open()
            plan = self._plans.get(key) or self._plan(native, key, arrays)
            for (memory, varies), array in zip(plan.inputs, arrays):
                if not varies:
                    memory[...] = array
            if plan.frames is None or plan.frames == 1:
                native.step()
                return {name: memory.copy() for name, memory in plan.outputs}
            return _run_sequence(native, plan, plan.frames, arrays)

    def reset(self) -> None:
        """Goes back to the state with which the recording's first step began."""
        with self._lock:
            self._open().reset()

    def close(self) -> None:
        """Frees the device's memory now, and not when the model is collected."""
        with self._lock:
            self._plans.clear()
            self._native = None

    def __enter__(self) -> Model:  # noqa: PYI034 (`Self` needs Python 3.11)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {port.dtype}{list(port.shape)}" for port in ports.values())
            for ports in (self.inputs, self.outputs)
        )
        return f"<gputape.Model ({inputs}) -> ({outputs})>"

    def _open(self) -> _native.Model:
        if self._native is None:
            raise Error("the model is closed")
        return self._native

    def _arrays(self, inputs: dict[str, Any]) -> list[NDArray[Any]]:
        if inputs.keys() != self.inputs.keys():
            wanted, given = (", ".join(names) or "none" for names in (self._names, inputs))
            raise InputError(f"the model has the inputs {wanted}, and was given {given}")
        return [
            value if type(value := inputs[name]) is np.ndarray else _converted(value, self.inputs[name])
            for name in self._names
        ]

    def _plan(self, native: _native.Model, key: tuple[Any, ...], arrays: list[NDArray[Any]]) -> _Plan:
        frames, varying = native.fit([(array.dtype.str, array.shape) for array in arrays])
        inputs, outputs = (
            [np.asarray(_Memory(native, address, size)) for address, size in ports] for ports in native.memory()
        )
        plan = _Plan(frames, [], [])
        for memory, array, varies in zip(inputs, arrays, varying):
            shape = array.shape[1:] if varies else array.shape
            plan.inputs.append((memory.view(array.dtype.newbyteorder("=")).reshape(shape), varies))
        for memory, port in zip(outputs, self.outputs.values()):
            shape = (1, *port.shape) if frames == 1 else port.shape
            plan.outputs.append((port.name, memory.view(port.dtype).reshape(shape)))
        if len(self._plans) == _REMEMBERED:
            self._plans.clear()
        self._plans[key] = plan
        return plan


def _run_sequence(
    native: _native.Model, plan: _Plan, frames: int, arrays: list[NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    sequences = [(memory, array) for (memory, varies), array in zip(plan.inputs, arrays) if varies]
    results = {name: np.empty((frames, *memory.shape), memory.dtype) for name, memory in plan.outputs}
    for frame in range(frames):
        for memory, array in sequences:
            memory[...] = array[frame]
        native.step()
        for name, memory in plan.outputs:
            results[name][frame] = memory
    return results


def _converted(value: Any, port: Port) -> NDArray[Any]:
    """Python's own numbers have no width, so they get the port's, unless they would change."""
    array = np.asarray(value)
    if hasattr(value, "dtype") or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(port.dtype)
    is_rounded = port.dtype.kind == "f" and np.array_equal(np.isfinite(converted), np.isfinite(array))
    return converted if is_rounded or np.array_equal(converted, array) else array
