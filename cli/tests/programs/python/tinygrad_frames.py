"""A recurrent cell. It leaves its frames in the file in0, and its results in out0.

    tinygrad_frames.py OPTION,... SEED FRAMES

jit runs it under the JIT. host passes its state through NumPy, and moving keeps it in a new tensor each time.
nan makes the last frame's result one. With seed 1, each frame and each result ends in zeros.
kept exits with nothing freed, and abrupt also runs no handler. opencl first gives OpenCL a command.
"""

import ctypes
import os
import sys

import numpy as np
from tinygrad import Tensor, TinyJit

options, seed, count = sys.argv[1].split(","), int(sys.argv[2]), int(sys.argv[3])
if "opencl" in options:
    Tensor(np.ones(4, "f4"), device="CL").realize()
dice = np.random.default_rng(0)
w, u, v = [Tensor((dice.standard_normal(it) * 0.2).astype("f4")).realize() for it in [(32, 64), (64, 64), (64, 8)]]
state = Tensor(np.zeros((1, 64), "f4")).realize()


def step(x, h):
    new = (x @ w + h @ u).tanh().contiguous()
    new = (new if "host" in options or "moving" in options else h.assign(new)).realize()
    return ((new @ v).abs() * x[:, 24:].sqrt()).realize(), new


frames = np.abs(np.random.default_rng(seed).standard_normal((count, 1, 32), "f4"))
frames[..., 29:] *= seed != 1
frames[-1, 0, 24] *= -1 if "nan" in options else 1
run, results = TinyJit(step) if "jit" in options else step, []
for frame in frames:
    result, new = run(Tensor(frame).realize(), state)
    results.append(result.numpy())
    state = Tensor(new.numpy()).realize() if "host" in options else new if "moving" in options else state
frames.tofile("in0")
np.array(results).tofile("out0")
if "abrupt" in options:
    os._exit(0)
if "kept" in options:
    ctypes.CDLL(None).exit(0)
