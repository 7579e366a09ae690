"""Two of OpenCV's operations on the device, checked against the same on the host."""

import cv2
import numpy as np

assert cv2.ocl.haveOpenCL() and cv2.ocl.useOpenCL()
image = (np.arange(64 * 64).reshape(64, 64) % 251).astype(np.uint8)
on_device = cv2.UMat(image)
result = cv2.add(cv2.transpose(on_device), on_device).get()
assert (result == cv2.add(cv2.transpose(image), image)).all()
print(int(result.sum()))
