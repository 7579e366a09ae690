"""A camera pipeline in OpenCV, on 1080p frames that have no block in common: `camera.py FRAMES`."""

import resource
import sys
import time

import cv2
import numpy as np

WARM_UP = 3


def edges(frame: np.ndarray) -> np.ndarray:
    grey = cv2.resize(cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY), (960, 540))
    smooth = cv2.GaussianBlur(grey, (5, 5), 1.2)
    slopes = [cv2.Sobel(smooth, cv2.CV_32F, *direction) for direction in [(1, 0), (0, 1)]]
    _, strong = cv2.threshold(cv2.magnitude(*slopes), 20, 255, cv2.THRESH_BINARY)
    return cv2.dilate(strong, None).get()


def main(count: int) -> None:
    if not cv2.ocl.useOpenCL():
        sys.exit("OpenCV found no OpenCL device")
    coarse = np.random.default_rng(1).integers(0, 255, (90, 240, 3), np.uint8)
    scene = cv2.resize(coarse, (3840, 1080), interpolation=cv2.INTER_CUBIC)
    frames = [scene[:, 3 * step : 3 * step + 1920].copy() for step in range(WARM_UP + count)]
    for frame in frames[:WARM_UP]:
        edges(frame)
    start = time.perf_counter_ns()
    for frame in frames[WARM_UP:]:
        edges(frame)
    took = time.perf_counter_ns() - start
    print("result", took, count, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


main(int(sys.argv[1]))
