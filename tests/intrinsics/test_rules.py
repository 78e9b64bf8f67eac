"""A call that breaks a rule is refused with a message that names it."""

import pytest

from tests.traces.suite import command

REFUSALS = [
    ("transform(a, b)", "f32[2, 4, 4, 4]", "f64[4, 4]", "must be f64, but are f32 and f64"),
    ("transform(a, b)", "f64[1, 33, 33, 33]", "f64[33, 33]", "K must be from 1 to 32, but is 33"),
    ("transform(a, b)", "f64[2, 0, 0, 0]", "f64[0, 0]", "K must be from 1 to 32, but is 0"),
    ("transform(a, b)", "f64[2, 4, 4, 4]", "f64[4, 5]", "b must be K x K, here [4, 4]"),
    ("transform(a, b)", "f64[2, 4, 4, 4]", "f64[16]", "b must be K x K"),
    ("transform(a, b)", "f64[2, 4, 5, 4]", "f64[4, 4]", "a must be [..., K, K, K]"),
    ("transform(a, b)", "f64[4, 4]", "f64[4, 4]", "a must be [..., K, K, K]"),
    ("transform(a, b)", "f64[2, n, n, n]", "f64[n, n]", "K must be fixed"),
    ("dequantize(a)", "f32[128]", "f32[1]", "it takes a block type, not f32"),
    ("quantize_q8_1(a)", "f32[2, 48]", "f32[1]", "multiple of 32, but is 48"),
    ("quantize_q8_1(a)", "f32[2, n]", "f32[1]", "multiple of 32, but is a run-time size"),
    ("quantize_q8_1(a)", "i32[32]", "f32[1]", "must be f32 or a narrower float, but is i32"),
    ("quantize_q8_1(a)", "f64[32]", "f32[1]", "cast it first"),
    ("hadamard(a)", "f32[2, 512]", "f32[1]", "multiple of 1024, but is 512"),
    ("hadamard(a, size=48)", "f32[48]", "f32[1]", "power of two up to 32768, but is 48"),
    ("hadamard(a, size=0)", "f32[48]", "f32[1]", "power of two"),
    ("hadamard(a)", "ptq1_0[1024]", "f32[1]", "dequantize it first"),
    ("ptq1_0_matmul(a, b)", "f16[4, 128]", "q8_1[1, 128]", "w must be ptq1_0, but is f16"),
    ("ptq1_0_matmul(a, b)", "ptq1_0[4, 128]", "f32[1, 128]", "pass it through quantize_q8_1"),
    ("ptq1_0_matmul(a, b)", "ptq1_0[4, 96]", "q8_1[1, 96]", "multiple of 128"),
    ("ptq1_0_matmul(a, b)", "ptq1_0[4, 128]", "q8_1[1, 96]", "multiple of 128, but is 96"),
    ("ptq1_0_matmul(a, b)", "ptq1_0[4, 128]", "q8_1[1, 256]", "same k, but have 128 and 256"),
    ("ptq1_0_matmul(a, b)", "ptq1_0[128]", "q8_1[1, 128]", "w must be [m, k]"),
]


@pytest.mark.parametrize(("call", "a", "b", "message"), REFUSALS)
def test_refusal(call, a, b, message):
    done = command("jitdump", "-", stdin=f"dim n = 4\na = input {a}\nb = input {b}\ny = {call}\noutput y\n")
    assert done.returncode == 2
    assert message in done.stderr
