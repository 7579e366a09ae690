"""Arrays, a generated kernel and a reduction, through pyopencl's bundled loader."""

import numpy as np
import pyopencl as cl
import pyopencl.array

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
host = np.arange(1001, dtype=np.int32)
values = cl.array.to_device(queue, host)
tripled = values * np.int32(3) + values
total = int(cl.array.sum(tripled).get())
assert (tripled.get() == host * 4).all()
assert total == int(host.sum()) * 4
print(total)
