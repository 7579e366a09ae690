"""Runs a recorded GPU model on NumPy arrays, and gives the arguments of any launch on a tape.

>>> model = gputape.Model("net.model")
>>> scores = model.run(in0=frame)["out0"]

A model or a tape runs its kernels, so open only those that you would run as programs.
"""

from ._errors import Error, InputError
from ._model import Model, Port
from ._tape import Argument, Launch, Tape

__all__ = ["Argument", "Error", "InputError", "Launch", "Model", "Port", "Tape"]
