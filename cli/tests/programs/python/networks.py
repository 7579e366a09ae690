"""Programs that turn frames into results, from which the tests and the benchmark make models.

usage: networks.py NAME SEED FRAMES [FILE.npz]

NAME is cell, gru, resnet or camera. With tinygrad, -jit after it runs it under the JIT, and -host passes its
state through NumPy. FILE gets the frames as in0 and the results as out0. Without one, it runs a few frames and
then times that many. $RESNET_WEIGHTS names ResNet-18's weights, as timm saves them, and $RESNET_SIDE gives
its images another size than 224.
"""

import itertools
import os
import resource
import sys
import time

import numpy as np

name, *options = sys.argv[1].split("-")
seed, count = map(int, sys.argv[2:4])
dice = np.random.default_rng(0)


def weights(*shapes, scale):
    from tinygrad import Tensor

    return [Tensor((dice.standard_normal(shape) * scale).astype("f4")).realize() for shape in shapes]


def recurrent(advance, readout):
    from tinygrad import Tensor, TinyJit

    compiled = TinyJit if "jit" in options else lambda function: function
    on_host = [np.zeros((1, readout.shape[0]), "f4")]
    on_device = Tensor(on_host[0]).realize() if "host" not in options else None

    @compiled
    def keeping(x):
        on_device.assign(advance(x, on_device).contiguous()).realize()
        return (on_device @ readout).realize()

    @compiled
    def returning(x, state):
        state = advance(x, state).realize()
        return (state @ readout).realize(), state

    def through_host(frame):
        result, state = returning(Tensor(frame).realize(), Tensor(on_host[0]).realize())
        result, on_host[0] = result.numpy(), state.numpy()
        return result

    return through_host if "host" in options else lambda frame: keeping(Tensor(frame).realize()).numpy()


def cell():
    w, u, v = weights((32, 64), (64, 64), (64, 8), scale=0.2)
    return (1, 32), recurrent(lambda x, h: (x @ w + h @ u).tanh(), v)


def gru(inputs=64, hidden=128):
    w, u, bias, v = weights((inputs, 3 * hidden), (hidden, 3 * hidden), (3 * hidden,), (hidden, 16), scale=0.1)

    def advance(x, h):
        (xr, xz, xn), (hr, hz, hn) = (x @ w + bias).chunk(3, dim=1), (h @ u).chunk(3, dim=1)
        update = (xz + hz).sigmoid()
        return (1 - update) * (xn + (xr + hr).sigmoid() * hn).tanh() + update * h

    return (1, inputs), recurrent(advance, v)


def resnet():
    from tinygrad import Device, Tensor, TinyJit, nn

    stored = nn.state.safe_load(os.environ["RESNET_WEIGHTS"])
    known = {key: it.to(Device.DEFAULT).realize() for key, it in stored.items() if "num_batches" not in key}

    def unit(x, conv, norm, stride=1):
        kernel = known[f"{conv}.weight"]
        gain, bias, mean, variance = (known[f"{norm}.{it}"] for it in ["weight", "bias", "running_mean", "running_var"])
        x = x.conv2d(kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return x.batchnorm(gain, bias, mean, (variance + 1e-5).rsqrt())

    def network(x):
        x = unit(x, "conv1", "bn1", 2).relu().pad((1, 1, 1, 1)).max_pool2d(3, 2)
        for layer, block in itertools.product([1, 2, 3, 4], [0, 1]):
            at, stride = f"layer{layer}.{block}", 2 if layer > 1 and block == 0 else 1
            skip = x if stride == 1 else unit(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = unit(x, f"{at}.conv1", f"{at}.bn1", stride).relu()
            x = (unit(x, f"{at}.conv2", f"{at}.bn2") + skip).relu()
        return (x.mean((2, 3)) @ known["fc.weight"].T + known["fc.bias"]).realize()

    network = TinyJit(network) if "jit" in options else network
    side = int(os.getenv("RESNET_SIDE", "224"))
    return (1, 3, side, side), lambda frame: network(Tensor(frame).realize()).numpy()


def camera():
    import cv2

    assert cv2.ocl.useOpenCL()

    def edges(frame):
        smooth = cv2.GaussianBlur(cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY), (5, 5), 1.2)
        return cv2.magnitude(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)).get()

    return (120, 160, 3), edges


shape, step = globals()[name]()
dice = np.random.default_rng(seed)
size = (count if sys.argv[4:] else 4, *shape)
frames = dice.integers(0, 256, size, "u1") if name == "camera" else dice.standard_normal(size, "f4")
results = [step(frame) for frame in frames]
if sys.argv[4:]:
    np.savez(sys.argv[4], in0=frames, out0=np.array(results))
else:
    start = time.perf_counter_ns()
    for frame in itertools.islice(itertools.cycle(frames), count):
        step(frame)
    print("result", time.perf_counter_ns() - start, 0, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
