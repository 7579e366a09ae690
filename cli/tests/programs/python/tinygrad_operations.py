"""Small networks and single operations of tinygrad's, on whichever device DEV names.

    tinygrad_operations.py save FILE.npz SET...          writes the results
    tinygrad_operations.py TOLERANCE FILE.npz SET...     compares with them

The sets are networks, jit, common and rare.
"""

import os
import sys
import zlib

import numpy as np
from tinygrad import Tensor, TinyJit, Variable, dtypes

rng = np.random.default_rng()


def t(*shape):
    return Tensor((rng.standard_normal(shape) * 0.3).astype(np.float32)).realize()


def whole(dtype, low, high, *shape):
    return Tensor(rng.integers(low, high, shape or (5, 13)).astype(dtype)).realize()


def conv_net():
    w = [t(8, 4, 3, 3), t(8), t(8, 1, 3, 3), t(16, 8, 1, 1), t(256, 16)]

    def run(x):
        x = x.conv2d(w[0], w[1], padding=1).relu().max_pool2d((2, 2))
        x = x.conv2d(w[2], groups=8, padding=1).elu().conv2d(w[3], stride=2).swish()
        return (x.flatten(1) @ w[4]).softmax().realize()

    return run, (1, 4, 16, 16)


def gru():
    h, w, u = t(1, 32), t(16, 96), t(32, 96)

    def run(x):
        (a, b, c), (d, e, f) = (x @ w).chunk(3, 1), (h @ u).chunk(3, 1)
        z = (b + e).sigmoid()
        h.assign(((1 - z) * (c + (a + d).sigmoid() * f).tanh() + z * h).contiguous()).realize()
        return (h * 2).realize()

    return run, (1, 16)


def attention():
    w = [t(32, 32) for _ in range(3)]

    def run(x):
        x = x.layernorm()
        q, k, v = [(x @ each).reshape(1, 16, 4, 8).transpose(1, 2) for each in w]
        mixed = q.scaled_dot_product_attention(k, v, is_causal=True)
        return (x + mixed.transpose(1, 2).reshape(1, 16, 32)).gelu().realize()

    return run, (1, 16, 32)


def frames(network, wrap):
    run, shape = network()
    run = wrap(run)
    return np.stack([run(t(*shape)).numpy() for _ in range(4)])


def trained():
    x, w = t(6, 3, 8, 8), t(4, 3, 3, 3)
    loss = x.conv2d(w).relu().avg_pool2d().flatten(1).sparse_categorical_crossentropy(whole("i4", 0, 36, 6))
    return loss.gradient(w)[0]


def mixed(x, y):
    return Tensor.stack(x + y, x - y, x * y, x // y, x % y, x.maximum(y), x.minimum(y), x ^ y, x & y, ~x, x >> 2)


def unary(names, x):
    return Tensor.stack(*[getattr(x, name)() for name in names.split()])


NETWORKS = [conv_net, gru, attention]
COMMON = {
    "curves": lambda: unary("sin cos exp tanh sigmoid gelu abs neg", t(7, 9) * 9),
    "roots": lambda: unary("log sqrt rsqrt reciprocal", t(33).abs() + 0.1),
    "rounding": lambda: unary("floor ceil round trunc sign", t(40) * 20),
    "sum in local memory": lambda: t(1024).sum(),
    "rows": lambda: t(16, 256).var(1),
    "argmax": lambda: t(16, 32).argmax(1),
    "cumsum": lambda: t(4, 40).cumsum(1),
    "gather": lambda: t(16, 8)[whole("i4", 0, 16, 9)],
    "padding": lambda: t(5, 6).pad((1, 2, 3, 0), value=1.5).flip(1) + 1,
    "int32": lambda: mixed(whole("i4", -(2**20), 2**20), whole("i4", 1, 999)),
    "int64": lambda: whole("i8", -(2**40), 2**40) * whole("i8", -999, 999) + 7,
    "uint8": lambda: mixed(whole("u1", 0, 256), whole("u1", 1, 256)),
    "half": lambda: (t(4, 24).half() * 3 + 1).exp().sum(1),
    "bool": lambda: ((t(50) > 0) & (t(50) < 0.2)) | (whole("i4", 0, 3, 50) == 1),
    "random": lambda: (Tensor.manual_seed(1), Tensor.rand(70))[1],
}
OF_FLOATS = (
    "tan atan sinh cosh asinh erf mish softplus softsign selu celu hardswish hardtanh hardsigmoid "
    "leaky_relu relu6 quick_gelu logsigmoid square exp2 log_softmax std mean prod min argmin triu tril "
    "logsumexp logcumsumexp isnan isinf"
)
OF_HALVES = "sqrt rsqrt log exp sin reciprocal tanh floor softmax max"
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
TYPES = [dtypes.bool, *dtypes.ints, dtypes.half, dtypes.float]
RARE = {
    **{
        f"arithmetic {it}": lambda it=it: mixed(whole(it, np.iinfo(it).min // 2, np.iinfo(it).max // 2), whole(it, 1, 99))
        for it in INTEGERS
    },
    **{
        f"compare {it}": lambda it=it: (whole(it, np.iinfo(it).min, np.iinfo(it).max // 2) < whole(it, 0, 99)).where(3, 4)
        for it in INTEGERS
    },
    **{f"sum {it}": lambda it=it: whole(it, 0, 99, 3, 256).sum(1) for it in INTEGERS},
    **{f"max {it}": lambda it=it: whole(it, max(-99, np.iinfo(it).min), 99, 512).max() for it in INTEGERS},
    **{
        f"cast {a} to {b.name}": lambda a=a, b=b: whole(a, 0 if a[0] == "u" or dtypes.is_unsigned(b) else -120, 120).cast(b) + 0
        for a in [*INTEGERS, "f2", "f4"]
        for b in TYPES
    },
    **{
        name: lambda name=name: getattr(t(3, 11) * 2, name)()
        for name in OF_FLOATS.split()
    },
    **{f"half {name}": lambda name=name: getattr(t(40).half().abs() + 0.5, name)() for name in OF_HALVES.split()},
    "asin": lambda: unary("asin acos atanh", t(20).clip(-0.9, 0.9)),
    "pow": lambda: (t(20).abs() + 0.1) ** t(20),
    "specials": lambda: Tensor([0.0, -1.0, float("inf"), 2.0, float("nan")]).realize().log() * 2,
    "bitcast": lambda: t(16).bitcast(dtypes.uint32) >> 3,
    "bitcast to bytes": lambda: t(16).bitcast(dtypes.uint8) + 1,
    "bfloat16": lambda: (t(16).cast(dtypes.bfloat16).contiguous().realize() * 2).float(),
    "shifts": lambda: (whole("u8", 0, 2**62) << 5) >> 37,
    "matmul": lambda: t(45, 65) @ t(65, 100),
    "large matmul": lambda: t(128, 128) @ t(128, 128),
    "half matmul": lambda: t(32, 32).half() @ t(32, 32).half(),
    "integer matmul": lambda: whole("i1", -9, 9, 16, 32) @ whole("i1", -9, 9, 32, 16),
    "matvec": lambda: t(1, 512) @ t(512, 64),
    "conv3d": lambda: t(1, 2, 5, 5, 5).conv2d(t(3, 2, 3, 3, 3), padding=1),
    "dilated conv": lambda: t(2, 4, 11, 11).conv2d(t(6, 2, 3, 3), groups=2, dilation=2, stride=2, padding=2),
    "transposed conv": lambda: t(1, 4, 6, 6).conv_transpose2d(t(4, 3, 3, 3), stride=2),
    "pooling": lambda: t(2, 3, 9, 9).avg_pool2d(3, 2, padding=1),
    "interpolate": lambda: t(1, 2, 5, 7).interpolate((9, 12)),
    "reflect": lambda: t(1, 2, 5, 5).pad((2, 1, 1, 2), mode="reflect") + 1,
    "batchnorm": lambda: t(2, 4, 5, 5).batchnorm(t(4), t(4), t(4), t(4).abs()),
    "sort": lambda: t(3, 16).sort(1)[0],
    "topk": lambda: t(20).topk(4)[1],
    "scatter": lambda: t(6, 8).scatter_reduce(0, whole("i4", 0, 6, 3, 8), t(3, 8), "sum"),
    "one hot": lambda: whole("i4", 0, 10, 12).one_hot(10),
    "arange": lambda: Tensor.arange(300) * 3 + whole("i4", 0, 9, 300),
    "cat": lambda: Tensor.cat(*[t(3, 5) for _ in range(20)], dim=1) * 2,
    "many textures": lambda: sum((t(1, 4, 16, 16).conv2d(t(4, 4, 1, 1)).contiguous() for _ in range(20)), start=t(1, 4, 16, 16)),
    "cummax": lambda: t(3, 20).cummax(1)[0],
    "einsum": lambda: Tensor.einsum("ijk,jkl->il", t(4, 5, 6), t(5, 6, 7)),
    "symbolic": lambda: t(4, 30)[:, : Variable("n", 1, 30).bind(17)].sum(1),
    "normal": lambda: (Tensor.manual_seed(2), Tensor.randn(40))[1],
    "large sum": lambda: t(300, 1000).sum(),
    "gradient": trained,
}
if os.getenv("IMAGE"):
    del RARE["conv3d"]  # tinygrad has no such convolution of images.
    del RARE["integer matmul"]  # It makes floats of these, which do not wrap round as bytes do.
SETS = {
    "networks": {it.__name__: lambda it=it: frames(it, lambda run: run) for it in NETWORKS},
    "jit": {it.__name__: lambda it=it: frames(it, TinyJit) for it in NETWORKS},
    "common": COMMON,
    "rare": RARE,
}


def results(sets):
    global rng
    for name, case in (item for each in sets for item in SETS[each].items()):
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        result = case()
        yield name, result if isinstance(result, np.ndarray) else result.numpy()


def agree(got, wanted, tolerance):
    if wanted.dtype.kind != "f":
        return np.array_equal(got, wanted)
    tolerance = max(tolerance, 4 * float(np.finfo(wanted.dtype).eps))
    return np.allclose(got, wanted, tolerance, tolerance, equal_nan=True)


job, file, *sets = sys.argv[1:]
if job == "save":
    np.savez(file, **dict(results(sets)))
else:
    wanted, right, wrong = np.load(file), 0, []
    for name, got in results(sets):
        if agree(got, wanted[name], float(job)):
            right += 1
        else:
            wrong.append(name)
    print(f"{right} right, wrong: {wrong}")
    sys.exit(bool(wrong))
