"""A matrix product and a sum in tinygrad, which loads its kernels as binaries."""

from tinygrad import Device, Tensor

assert Device.DEFAULT == "CL"
left = Tensor([[float(row + column) for column in range(8)] for row in range(8)])
product = (left @ left).relu().realize()
assert product.tolist()[0][0] == 140.0
print(product.tolist()[7], product.sum().item())
