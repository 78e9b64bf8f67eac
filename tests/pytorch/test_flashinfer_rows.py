"""wavefuse.flashinfer's norms, activations and sampling, against plain formulas."""

import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import wavefuse as wf
from wavefuse import flashinfer


def rms(x, weight):
    return functional.rms_norm(x.float(), weight.shape, weight.float(), 1e-6)


@pytest.mark.parametrize(("prefix", "shift"), [("", 0), ("gemma_", 1)])
def test_rmsnorms(prefix, shift):
    norm, fused = (getattr(flashinfer, prefix + name) for name in ("rmsnorm", "fused_add_rmsnorm"))
    (x, residual), weight = torch.randn(2, 5, 111).half(), torch.nn.Parameter(torch.randn(111).half())
    scale = weight.detach().float() + shift
    assert_close(norm(x, weight), rms(x, scale).half())
    heads = torch.randn(3, 6, 111).half()[:, :4]
    expected = rms(heads, scale).half()
    assert norm(heads, weight, out=heads) is heads
    assert_close(heads, expected)
    total = x.float() + residual
    fused(x, residual, weight)
    assert_close((x, residual), (rms(total, scale).half(), total.half()))


def test_quantized_norms_saturate():
    (x, residual), weight = torch.randn(2, 5, 64).half(), torch.randn(64).half()
    out, total = torch.empty(5, 64, dtype=torch.float8_e4m3fn), x.float() + residual
    flashinfer.rmsnorm_quant(out, x, weight, torch.tensor([0.004]))
    assert_close(out.float(), (rms(x, weight) / 0.004).clamp(-448, 448).to(out.dtype).float())
    flashinfer.fused_add_rmsnorm_quant(out, x, residual, weight, 0.5)
    assert_close((out.float(), residual), ((rms(total, weight) * 2).to(out.dtype).float(), total.half()))


def test_layernorm():
    x, (weight, bias) = torch.randn(5, 64).bfloat16(), torch.randn(2, 64)
    expected = functional.layer_norm(x.float(), [64], weight, bias, 1e-6)
    assert_close(flashinfer.layernorm(x, weight, bias), expected.bfloat16())


def test_activations():
    x, out = torch.randn(2, 3, 48).half(), torch.empty(2, 3, 24).half()
    gate, up = x.float().chunk(2, -1)
    assert_close(flashinfer.silu_and_mul(x), (functional.silu(gate) * up).half())
    assert_close(flashinfer.gelu_and_mul(x[0]), (functional.gelu(gate) * up)[0].half())
    assert flashinfer.gelu_tanh_and_mul(x, out) is out
    assert_close(out, (functional.gelu(gate, approximate="tanh") * up).half())


def top_k(p, k):
    return p * ((p[:, None] > p[..., None]).sum(-1) < torch.as_tensor(k).reshape(-1, 1))


def top_p(p, share):
    above = ((p[:, None] > p[..., None]) * p[:, None].double()).sum(-1)
    return p * (above < torch.as_tensor(share).reshape(-1, 1) * p.sum(-1, keepdim=True))


def normalized(p):
    return p / p.sum(-1, keepdim=True)


def test_filters():
    logits, k = torch.randn(3, 300), torch.tensor([1, 40, 250], dtype=torch.int32)
    logits[:, :2] = 0
    heat, shares = torch.tensor([0.5, 1, 2]), torch.tensor([0.1, 0.5, 0.9])
    p = flashinfer.softmax(logits, heat)
    assert_close(p, (logits / heat[:, None]).softmax(-1))
    assert_close(flashinfer.top_k_renorm_probs(p, k), normalized(top_k(p, k)))
    assert_close(flashinfer.top_p_renorm_probs(p, shares), normalized(top_p(p, shares)))
    assert_close(flashinfer.top_k_mask_logits(logits, k), logits.masked_fill(top_k(p, k) == 0, -math.inf))
    assert_close(flashinfer.top_p_renorm_probs(p, shares * 0), normalized(top_k(p, 1)))
    assert_close(flashinfer.top_k_renorm_probs(p, torch.tensor([-1, 0, 999], dtype=torch.int32)), p)


P = torch.tensor([[0.05, 0.3, 0, 0.1, 0.2, 0.15, 0.12, 0.08]])
DRAWS = 600
CHI_SQUARE = 22.5  # passed once in a thousand times, with 6 degrees of freedom


def check_frequencies(tokens, weights):
    expected, counts = normalized(weights)[0] * len(tokens), tokens.bincount(minlength=weights.shape[1])
    assert not counts[expected == 0].any()
    assert ((counts - expected) ** 2 / expected)[expected > 0].sum() < CHI_SQUARE


@pytest.mark.parametrize(
    ("name", "bounds", "weights"),
    [
        ("sampling_from_probs", {}, P),
        ("sampling_from_logits", {}, P),
        ("top_k_sampling_from_probs", {"top_k": 3}, top_k(P, 3)),
        ("top_p_sampling_from_probs", {"top_p": 0.7}, top_p(P, 0.7)),
        ("min_p_sampling_from_probs", {"min_p": 0.3}, P * (P > 0.09)),
        ("top_k_top_p_sampling_from_logits", {"top_k": 4, "top_p": 0.6}, top_k(P, 2)),
        (
            "top_k_top_p_sampling_from_probs",
            {"top_k": 4, "top_p": 0.6, "filter_apply_order": "joint"},
            top_k(P, 3),
        ),
    ],
)
def test_draws_follow_the_filtered_row(name, bounds, weights):
    indices = torch.ones(DRAWS, dtype=torch.int64)
    rows = torch.cat([P.flip(1), P])
    tokens = getattr(flashinfer, name)(rows.log() if "logits" in name else rows, indices=indices, **bounds)
    assert tokens.dtype == indices.dtype
    check_frequencies(tokens, weights)


def test_seeds_repeat_and_nothing_compiles_again():
    p = torch.rand(30, 300)

    def draw(rows=30, k=50, **source):
        return flashinfer.top_k_top_p_sampling_from_probs(p[:rows], k, 0.9, **source)

    first, compiled = draw(seed=2**64 - 1, offset=4), wf.cache_info()
    assert first.dtype == torch.int32 and top_p(top_k(p, 50), 0.9)[range(30), first].all()
    assert torch.equal(draw(29, seed=torch.tensor([-1]), offset=torch.tensor([4])), first[:29])
    assert not torch.equal(draw(seed=2**64 - 1, offset=5), first)
    generator = torch.Generator()
    once, twice = draw(generator=generator.manual_seed(1)), draw(generator=generator)
    assert torch.equal(draw(generator=generator.manual_seed(1)), once) and not torch.equal(once, twice)
    assert torch.equal(draw(27, k=1), p[:27].argmax(-1).int())
    assert wf.cache_info() == compiled


def test_rows_with_nothing_to_draw():
    p = torch.tensor([[0, 0, 0], [0, 0, 1], [math.nan] * 3])
    tokens, valid = flashinfer.top_p_sampling_from_probs(p, 0.5, return_valid=True)
    assert tokens.tolist() == [0, 2, 0] and valid.tolist() == [False, True, False]
    with pytest.raises(ValueError, match="NaN"):
        flashinfer.sampling_from_probs(p, check_nan=True)
    with pytest.raises(ValueError, match="offset"):
        flashinfer.sampling_from_probs(p, seed=1)
    with pytest.raises(ValueError, match="top_k has shape"):
        flashinfer.top_k_sampling_from_probs(p, torch.tensor([1, 2]))


def test_speculation_draws_from_the_target():
    draft, target = P.flip(1).repeat(DRAWS, 2, 1), torch.cat([P, P, top_k(P, 1) / 0.3]).repeat(DRAWS, 1, 1)
    proposed = draft.flatten(0, 1).multinomial(1).reshape(DRAWS, 2).int()
    counted = torch.full((DRAWS,), 10, dtype=torch.int32)
    tokens, accepted, emitted = flashinfer.chain_speculative_sampling(draft, proposed, target, counted)
    check_frequencies(tokens[:, 0], P)
    check_frequencies(tokens[emitted > 0, 1], P)
    assert (tokens[emitted == 2, 2] == 1).all() and set(emitted.tolist()) == {0, 1, 2}
    place = torch.arange(3) - emitted[:, None]
    assert torch.equal(tokens == -1, place > 0) and (tokens[:, :2] == proposed)[place[:, :2] < 0].all()
    assert accepted is counted and (accepted - 10 >= emitted).all() and (accepted - 10 > emitted).any()


def test_speculation_with_no_draft():
    tokens, _, emitted = flashinfer.chain_speculative_sampling(
        P[:, None][:, :0], P[:, :0].int(), top_k(P, 1)[None]
    )
    assert tokens.tolist() == [[1]] and emitted.tolist() == [0]
