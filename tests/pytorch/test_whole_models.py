"""What models have besides maps and norms: each beside eager PyTorch, with its launches and bytes counted."""

import copy

import pytest
import torch
import torch.nn.functional as F

from wavefuse.torch_backend import Report, backend, products


def compiled(function, device="sim:gfx942", **settings):
    report = Report()
    options = {"report": report, "device": device}
    return torch.compile(function, backend=backend, options=options, **settings), report


def with_gradients(function, args):
    y = function(*args)
    wanted = [x for x in args if x.requires_grad]
    seed = torch.arange(y.numel()).view(y.shape).remainder(5).sub(1).to(y.dtype)
    return y, torch.autograd.grad(y, wanted, seed) if wanted else ()


def compare(function, *args, device="sim:gfx942", dynamic=False, **tolerances):
    run, report = compiled(function, device, fullgraph=True, dynamic=dynamic)
    torch.testing.assert_close(with_gradients(run, args), with_gradients(function, args), **tolerances)
    return report


def left(report):
    return sorted(name for name, _ in report.unfused)


def launches(report):
    return [len(region.variant.launches) for region in report.regions]


def saved(report):
    """The matrices that the backward pass is given."""
    inputs = report.graphs[1][1].partition.graph.find_nodes(op="placeholder")
    tensors = [node.meta["val"] for node in inputs if not node.name.startswith("tangents")]
    return sorted((tuple(x.shape), str(x.dtype)) for x in tensors if x.dim() > 1 and x.shape[-1] > 1)


# ---- Indexing ----

PICKS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "rows": lambda x, i: x[i],
    "pairs": lambda x, i: x[i * 0, i],
    "index_select": lambda x, i: x.index_select(1, i),
    "gather": lambda x, i: x.gather(0, i[None]),
    "loss": lambda x, i: F.nll_loss(x[:3], i),
}


@pytest.mark.parametrize("pick", PICKS)
def test_a_bad_index_gives_eagers_error_and_no_write(pick):
    def f(x, i, total):
        y = (PICKS[pick](x, i) * 2 + 1).sin().cos()
        total.add_(y.sum())
        return y

    (run, report), x, total = compiled(f), torch.randn(4, 4), torch.zeros(1)
    for places in ([0, 3, 1], [0, 4, 1], [-1, 0, 0], [0, 0, -5], [1 << 32, 0, 0]):
        i, expected = torch.tensor(places), total.clone()
        try:
            want = f(x, i, expected)
        except (IndexError, RuntimeError) as error:
            with pytest.raises(type(error)):
                run(x, i, total)
        else:
            torch.testing.assert_close(run(x, i, total), want)
        torch.testing.assert_close(total, expected)
    assert not left(report)


def test_a_lookup_that_fuses_with_nothing_is_pytorchs():
    assert left(compare(lambda x, i: F.embedding(i, x), torch.randn(4, 8), torch.tensor([1, 3]))) == [
        "embedding"
    ]


def test_the_gradient_of_a_gather_is_scattered_into_its_zeros():
    x, i = torch.randn(3, 4, requires_grad=True), torch.tensor([[1, 1], [0, 3], [2, 2]])
    report = compare(lambda x, i: x.gather(1, i).sin() * 2 + 1, x, i)
    assert "scatter_add_" in str(report.graphs[1][1]._graph)


@pytest.mark.parametrize("dynamic", [False, True])
def test_cross_entropy_keeps_only_its_narrow_logits(dynamic):
    x, target = torch.randn(6, 40).bfloat16().requires_grad_(), torch.tensor([0, 39, -100, 5, 5, 7])
    report = compare(lambda x, t: F.cross_entropy(x.float(), t), x, target, dynamic=dynamic)
    if not dynamic:
        assert saved(report) == [((6, 40), "torch.bfloat16")]
        assert all(region.variant.workspace_bytes < x.nbytes * 2 for region in report.regions)
    assert not left(report) and launches(report)[1] == 1
    assert "sum.dim_IntList" not in report.regions[1].operators


def test_odd_sides_of_products_are_padded(monkeypatch):
    for name, value in {"DEVICES": {"cpu"}, "LEAST_REUSE": 0, "LEAST_WORK": 0}.items():
        monkeypatch.setattr(products, name, value)
    x, w, b = (
        torch.randint(-2, 3, shape).bfloat16().requires_grad_() for shape in ((2, 4, 16), (13, 16), (13,))
    )
    report = compare(lambda x, w, b: F.linear(x, w, b).view(-1).relu(), x, w, b, rtol=0, atol=0)
    nodes = [node for _, graph in report.graphs for node in graph.partition.left if "mm" in node.name]
    sides = {side for node in nodes for x in node.all_input_nodes for side in x.meta["val"].shape}
    assert len(nodes) == 3 and sides == {8, 16}


# ---- Images ----


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_batch_and_instance_norm_train(dtype):
    layers = torch.nn.BatchNorm2d(4), torch.nn.SiLU(), torch.nn.InstanceNorm2d(4, track_running_stats=True)
    eager = torch.nn.Sequential(*layers).to(dtype)
    ours = copy.deepcopy(eager)
    run, report = compiled(ours, "ref", fullgraph=True)
    x = torch.randn(3, 4, 5, 2).to(dtype, memory_format=torch.channels_last).requires_grad_()
    results = [(with_gradients(f, [x]), model.state_dict()) for f, model in ((run, ours), (eager, eager))]
    torch.testing.assert_close(*results, **({"rtol": 0.03, "atol": 0.06} if dtype.itemsize == 2 else {}))
    assert not left(report)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_an_interpolation_is_one_launch_each_way(mode):
    x = torch.randn(1, 2, 3, 4, requires_grad=True)
    report = compare(lambda x: F.interpolate(x, scale_factor=1.7, mode=mode), x, rtol=1e-4, atol=1e-5)
    assert sum(launches(report)) + report.unfused.total() == 2 and launches(report) == [1] * (
        mode != "bicubic"
    )


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_doubling_an_image_is_ours_both_ways(layout):
    x = torch.randn(2, 4, 3, 5).to(memory_format=layout).requires_grad_()
    run, _ = compiled(lambda x: F.interpolate(x, scale_factor=2))
    assert run(x).is_contiguous(memory_format=layout)
    report = compare(lambda x: F.interpolate(x, scale_factor=2.0), x)
    assert launches(report) == [1, 1] and not left(report)


@pytest.mark.parametrize("dynamic", [False, True])
def test_pooling_breaks_ties_as_eager_does(dynamic):
    def f(x):
        return F.avg_pool2d(F.max_pool2d(x.relu(), 3, 2, 1), 2, 1).roll(1, 2).flip(3)

    x = torch.randint(-2, 2, (2, 3, 7, 9)).float().to(memory_format=torch.channels_last).requires_grad_()
    assert not left(compare(f, x, dynamic=dynamic))


def test_what_is_pooled_is_not_saved():
    x = torch.randn(1, 2, 4, 4, requires_grad=True)
    assert saved(compare(lambda x: F.max_pool2d(x * 2 + 1, 2), x)) == [((1, 2, 2, 2), "torch.int64")]


def test_top_k_is_ours_unless_its_places_are_used():
    x = torch.randint(4, (3, 20)).float()
    assert not left(compare(lambda x: (x * 2).topk(3).values + 1, x))
    assert not left(compare(lambda x: x.softmax(1).cumsum(1), x))
    assert left(compare(lambda x: (x * 2).topk(3).indices + 1, x)) == ["topk"]


# ---- Optimisers ----


def test_adamw_and_clipping_take_few_launches():
    def step(parameters, optimizer):
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()

    run, report = compiled(step)
    results = []
    for function in (run, step):
        parameters = [torch.nn.Parameter(torch.arange(n * 4.0).view(n, 4)) for n in (8, 8, 3, 5)]
        for p in parameters:
            p.grad = p.detach().sin()
        optimizer = torch.optim.AdamW(parameters, 0.1, foreach=True)
        function(parameters, optimizer)
        results.append([(p, p.grad, optimizer.state[p]["exp_avg_sq"]) for p in parameters])
    torch.testing.assert_close(*results)
    assert not left(report) and launches(report) == [3, 2]
