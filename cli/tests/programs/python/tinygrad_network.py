"""A small convolutional network in tinygrad.

Its arguments are a seed for the input, and the files that get the input and the output.
"""

import sys

import numpy as np
from tinygrad import Tensor

seed, input_file, output_file = sys.argv[1:]
made = np.random.default_rng(0)
shapes = [(8, 1, 3, 3), (16, 8, 3, 3), (400, 64), (64, 10)]
weights = [Tensor(made.normal(0, 0.2, shape).astype(np.float32)).realize() for shape in shapes]
image = np.random.default_rng(int(seed)).random((1, 1, 28, 28), np.float32)


def network(x):
    for kernel in weights[:2]:
        x = x.conv2d(kernel).relu().max_pool2d()
    return ((x.flatten(1) @ weights[2]).relu() @ weights[3]).softmax().realize()


np.save(input_file, image)
np.save(output_file, network(Tensor(image)).numpy().ravel())
