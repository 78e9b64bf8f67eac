"""Whole models: generation, a training step, and two ranks under torchrun."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

from wavefuse.torch_backend import Report, backend

TARGETS = ["gfx942", "gfx1151"]


def tiny_llama():
    sizes = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, **heads, initializer_range=0.3))


def check_generation(model, prompt, target):
    settings = {"max_new_tokens": 16, "min_new_tokens": 16, "do_sample": False, "pad_token_id": 0}
    eager = model.eval().generate(prompt, attention_mask=torch.ones_like(prompt), **settings)
    report = Report()
    options = {"device": f"sim:{target}", "report": report}
    model.forward = torch.compile(model.forward, backend=backend, fullgraph=True, options=options)
    assert (
        model.generate(prompt, attention_mask=torch.ones_like(prompt), **settings).tolist() == eager.tolist()
    )
    ours, total = report.coverage
    print(f"\n{target}: {ours} of {total} nodes in {len(report.graphs)} graphs")
    assert ours >= 0.9 * total > 0
    assert len(report.graphs) <= 3  # the prompt, the first token, and every later one
    assert {
        program.target for _, g in report.graphs for r in g.regions for program in r.programs.values()
    } == {target}
    return eager[0, prompt.shape[1] :]


@pytest.mark.parametrize("target", TARGETS)
def test_a_random_llama_generates_eagers_tokens(target):
    assert len(set(check_generation(tiny_llama(), torch.tensor([[1, 5, 7, 9, 3]]), target).tolist())) > 4


@pytest.mark.full
@pytest.mark.parametrize("target", TARGETS)
def test_smollm2_generates_eagers_tokens(target):
    name = "HuggingFaceTB/SmolLM2-135M"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = check_generation(model, tokenizer("Gravity is", return_tensors="pt").input_ids, target)
    print(repr(tokenizer.decode(tokens)))


def tiny_gpt2():
    dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(vocab_size=96, n_embd=32, n_layer=1, n_head=2, n_positions=16, **dropout)
    return transformers.GPT2LMHeadModel(config)


def check_pretrained(name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    assert any(p.data_ptr() % p.element_size() for p in model.parameters())
    tokens, report = torch.tensor([[1, 5, 7, 9, 3]]), Report()
    compiled = torch.compile(model, backend=backend, fullgraph=True, options={"report": report})
    with torch.no_grad():
        torch.testing.assert_close(compiled(tokens).logits, model(tokens).logits, rtol=1e-4, atol=1e-5)
    assert report.fused["native_layer_norm"] == 2 * model.config.n_layer + 1


def test_gpt2_runs_from_a_file_whose_header_is_not_padded(tmp_path):
    tiny_gpt2().save_pretrained(tmp_path)
    file = tmp_path / "model.safetensors"
    content = file.read_bytes()
    length = int.from_bytes(content[:8], "little")
    header, weights = content[8 : 8 + length], content[8 + length :]
    file.write_bytes((length + 1).to_bytes(8, "little") + header + b" " + weights)
    check_pretrained(tmp_path)


@pytest.mark.full
def test_stock_gpt2_runs():
    check_pretrained("openai-community/gpt2")


@pytest.mark.parametrize(("make", "dynamic"), [(tiny_llama, False), (tiny_gpt2, True)])
def test_a_training_step_gives_eagers_gradients(make, dynamic):
    eager, report = make(), Report()
    ours = copy.deepcopy(eager)
    compiled = torch.compile(ours, backend=backend, dynamic=dynamic, options={"report": report})
    tokens = torch.randint(96, (3, 7))
    for model in (eager, compiled):
        model(tokens, labels=tokens, use_cache=False).loss.backward()
    gradients = [{name: p.grad for name, p in model.named_parameters()} for model in (ours, eager)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)
    fused, total = report.coverage
    assert fused >= 0.9 * total and any(
        name.startswith("backward") and g.regions for name, g in report.graphs
    )


def test_two_ranks_share_a_cache_and_match_one_process(tmp_path):
    root = Path(__file__).parents[2]
    script = str(Path(__file__).with_name("train_ranks.py"))
    environment = {
        **os.environ,
        "PYTHONPATH": str(root / "python"),
        "WAVEFUSE_CACHE_DIR": str(tmp_path / "cache"),
    }
    environment["GLOO_SOCKET_IFNAME"] = "lo"
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run([sys.executable, *torchrun, script, tmp_path], env=environment, check=True, timeout=600)
    subprocess.run([sys.executable, script, tmp_path], env=environment, check=True, timeout=600)
    first, second, alone = (torch.load(tmp_path / f"{name}.pt") for name in ("0", "1", "alone"))
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    torch.testing.assert_close(first["weights"], alone["weights"])
    torch.testing.assert_close(first["weights"], alone["eager_weights"])
    assert first["compiles"] + second["compiles"] > 0
    assert alone["compiles"] == 0 < alone["disk_hits"]


def test_a_tensor_parallel_model_on_two_ranks():
    root = Path(__file__).parents[2]
    environment = {**os.environ, "PYTHONPATH": str(root / "python"), "GLOO_SOCKET_IFNAME": "lo"}
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    script = Path(__file__).with_name("split_ranks.py")
    subprocess.run([sys.executable, *torchrun, script], env=environment, check=True, timeout=600)
