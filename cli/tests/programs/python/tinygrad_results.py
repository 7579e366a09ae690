"""Reads back bad numbers, each from memory that a later launch reads too."""

import numpy as np
from tinygrad import Tensor


def given(*numbers):
    return Tensor(np.array(numbers, "f4")).realize()


# A mask is no fault.
x = given(1, 2, 3, 4)
masked = (x > 2).where(x, -np.inf).realize()
masked.softmax().numpy()

# The next input gets this result's memory.
x = given(0, 2, 3, 4, 5)
assert np.isinf(x.log().numpy()[0])
(given(1, 2, 3, 4, 5) + x).numpy()

# A launch goes on from each of these, and its own result is sound.
root, inverse = given(-1, 2, 3).sqrt().realize(), (1 / given(0, 2)).realize()
assert np.isnan(root.numpy()[0]) and np.isinf(inverse.numpy()[0])
(root > 1).numpy(), (inverse > 1).numpy()
