"""Some seconds of work in tinygrad or in OpenCV, for `cargo xtask bench`. Every input is new."""

import sys

import numpy as np

noise = np.random.default_rng(0)

if sys.argv[1] == "tinygrad":
    from tinygrad import Tensor, TinyJit

    first, second = (Tensor(noise.random(shape, np.float32)).realize() for shape in [(784, 256), (256, 10)])
    network = TinyJit(lambda batch: ((batch @ first).relu() @ second).softmax().realize())
    for _ in range(400):
        network(Tensor(noise.random((32, 784), np.float32)).realize()).numpy()
else:
    import cv2

    assert cv2.ocl.useOpenCL()
    for _ in range(300):
        frame = cv2.UMat(noise.integers(0, 256, (480, 640, 3), np.uint8))
        grey = cv2.GaussianBlur(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (5, 5), 0)
        cv2.Sobel(grey, cv2.CV_16S, 1, 0).get()
