"""The launches of a tape, and their arguments."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel, numbered as every command numbers it."""

    number: int
    call: int
    kernel: str


@dataclass(frozen=True)
class Argument:
    """One of a launch's arguments. Only memory has an array, and only the others have a `value`."""

    index: int
    name: str
    type: str
    is_memory: bool
    value: Any


class Tape:
    """A recording or a model, to look inside.

    Arrays come from running it on a device, in a process of its own, which cannot take this one down. It runs
    only as far as it must, and starts again for an earlier launch, so ask in order.
    """

    def __init__(self, path: str | os.PathLike[str], device: str | int | None = None) -> None:
        worker = [sys.executable, "-E", "-S", str(Path(__file__).absolute().with_name("_worker.py"))]
        self._native = _native.Tape(os.path.abspath(path), None if device is None else str(device), worker)
        self.launches = [Launch(*launch) for launch in self._native.launches()]

    def arguments(self, launch: int | Launch) -> list[Argument]:
        """A launch's arguments. It runs nothing."""
        return [
            Argument(index, name, type_name, value is None, None if value is None else json.loads(value))
            for index, (name, type_name, value) in enumerate(self._native.arguments(_number(launch)))
        ]

    def before(self, launch: int | Launch, argument: int | str) -> NDArray[Any]:
        """What a memory argument, by index or name, held before a launch. It has the shape that `show` gives it."""
        return self._array(launch, argument, is_before=True)

    def after(self, launch: int | Launch, argument: int | str) -> NDArray[Any]:
        """The same after the launch."""
        return self._array(launch, argument, is_before=False)

    def _array(self, launch: int | Launch, argument: int | str, is_before: bool) -> NDArray[Any]:
        data, dtype, shape = self._native.array(_number(launch), str(argument), is_before)
        return np.frombuffer(data, dtype).reshape(shape)


def _number(launch: int | Launch) -> int:
    return launch.number if isinstance(launch, Launch) else launch
