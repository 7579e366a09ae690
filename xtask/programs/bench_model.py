"""Runs a model's frames from Python: bench_model.py MODEL FRAMES [added]

With `added`, its result is what `run` takes beyond the library's own step. The two take turns, since that is far
less than the noise between two processes.
"""

import itertools
import resource
import sys
import time

import gputape
import numpy as np

model, count = gputape.Model(sys.argv[1]), int(sys.argv[2])
frames = np.random.default_rng(0).standard_normal((4, *model.inputs["in0"].shape), "f4")
for frame in frames:
    model.run(in0=frame)
clock, step, added = time.perf_counter_ns, model._open().step, []
start = clock()
for frame in itertools.islice(itertools.cycle(list(frames)), count):
    if sys.argv[3:]:
        first, _, second, _, third = clock(), model.run(in0=frame), clock(), step(), clock()
        added.append(2 * second - first - third)
    else:
        model.run(in0=frame)
taken = int(np.median(added)) if added else clock() - start
print("result", taken, 0, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
