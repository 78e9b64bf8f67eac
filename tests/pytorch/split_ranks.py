"""A feed-forward block split over the ranks of torchrun, beside the whole block in eager PyTorch."""

import copy

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from wavefuse.torch_backend import Report, backend

torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
whole = torch.nn.Sequential(
    torch.nn.LayerNorm(8), torch.nn.Linear(8, 16), torch.nn.GELU(), torch.nn.Linear(16, 8), torch.nn.SiLU()
)
mesh = init_device_mesh("cpu", (torch.distributed.get_world_size(),))
split = parallelize_module(copy.deepcopy(whole), mesh, {"1": ColwiseParallel(), "3": RowwiseParallel()})
x, report = torch.randn(4, 8, requires_grad=True), Report()
results = []
for model in (torch.compile(split, backend=backend, fullgraph=True, options={"report": report}), whole):
    y = model(x)
    results.append((y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])))
gathered = [y.full_tensor() if hasattr(y, "full_tensor") else y for y in results[0]]
torch.testing.assert_close(gathered, results[1])
assert report.fused["gelu"] == 1 and "all_reduce" in dict(report.unfused.keys())
torch.distributed.destroy_process_group()
