"""A step under the JIT in which much leaves no trace in memory. It saves in0, in1 and out0.

    tinygrad_habits.py SEED FRAMES

With seed 1 the frames end in zeros, the second input changes in every second frame, and the third never does.
The state starts as zeros, and is updated in place.
"""

import sys

import numpy as np
from tinygrad import Tensor, TinyJit

seed, count = map(int, sys.argv[1:])
state = Tensor(np.zeros(8, "f4")).realize()


@TinyJit
def step(x, slow, gain):
    state.assign(state * 0.5 + slow).realize()
    return (x.max().realize() * gain + state).realize()


frames = np.abs(np.random.default_rng(seed).standard_normal((count, 64), "f4")) + 1
frames[:, 40:] *= 0 if seed == 1 else 9
slow = np.repeat(np.arange(count, dtype="f4") // (2 if seed == 1 else 1), 8).reshape(count, 8)
results = [step(*(Tensor(it).realize() for it in (*given, np.full(8, 3, "f4")))).numpy() for given in zip(frames, slow)]
slow.tofile("in0")
frames.tofile("in1")
np.array(results).tofile("out0")
