import time

import cupy
import smelt
import torch
import torchvision

torch.manual_seed(0)
net, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 64, 64)
model = smelt.compile(net, x, precision="fp16", cudnn="none")
with torch.no_grad():
    expected = net(x)


def check(actual):
    assert (actual.cpu() - expected).norm() < 1e-2 * expected.norm()


on_gpu = x.cuda()
check(model(on_gpu))
check(model(x))
check(torch.from_numpy(model(x.numpy())))
check(model(on_gpu.contiguous(memory_format=torch.channels_last)))
check(torch.from_numpy(model(cupy.asarray(x.numpy())).get()))
torch.cuda.synchronize()
with torch.cuda.stream(torch.cuda.Stream()):
    late = torch.zeros_like(on_gpu)
    torch.cuda._sleep(100_000_000)
    late += on_gpu
    check(model(late))
print("it matches")

costs = []
for _ in range(1000):
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = model(on_gpu)
    costs.append(time.perf_counter() - start)
print(f"a call costs the host {sorted(costs)[500] * 1e6:.1f} us")
