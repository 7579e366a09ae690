"""Runs a model on raw frames, as the C examples do: run_frames.py MODEL < frames > results"""

import sys

import gputape
import numpy as np

model = gputape.Model(sys.argv[1])
layout = np.dtype([(port.name, port.dtype, port.shape) for port in model.inputs.values()])
for frame in np.frombuffer(sys.stdin.buffer.read(), layout):
    for result in model.run(**{name: frame[name] for name in model.inputs}).values():
        sys.stdout.buffer.write(result.tobytes())
