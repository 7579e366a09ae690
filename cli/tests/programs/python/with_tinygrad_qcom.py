"""A small network on tinygrad's own KGSL driver, run often enough for its JIT to take over."""

from tinygrad import Device, Tensor, TinyJit


def ramp(*shape):
    count = 1
    for size in shape:
        count *= size
    return Tensor([index % 5 / 4 for index in range(count)]).reshape(shape).contiguous().realize()


assert Device.DEFAULT == "QCOM"
filters, weights = ramp(4, 4, 3, 3), ramp(4 * 14 * 14, 16)
network = TinyJit(lambda x: (x.conv2d(filters).relu().flatten(1) @ weights).realize())
for _ in range(4):
    print(network(ramp(1, 4, 16, 16)).tolist()[0][:2])
