"""jitdump and jitrun as a user meets them: options, messages, exit statuses and JSON."""

import ctypes.util
import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest

from tests.traces.suite import BUILD, CHIPS, TRACES, Device, command, report_of

NORM = TRACES / "workloads/add_rmsnorm_1x4096.trace"
SCALE = (
    "dim n = 2\nx = input f32[n]\nt = scalar f32 = 2\nk = scalar i8 = 0\ny = add(mul(x, t), k)\noutput y\n"
)
LAUNCH_KEYS = {"kernel", "plan", "grid", "block", "vgprs", "lds_bytes", "scratch_bytes"}
COUNT_KEYS = {"instructions", "opcodes", "bytes_touched", "bytes_requested", "lds_conflict_cycles"}


def refusal(name, *args, stdin=SCALE, status=2):
    done = command(name, *args, stdin=stdin)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


@pytest.mark.parametrize("name", ["jitdump", "jitrun"])
def test_the_manual_names_every_option(name):
    done = command(name, "--help")
    assert done.returncode == 0 and done.stdout.startswith(f"usage: {name} TRACE")
    manual = (TRACES.parents[1] / "docs/tools.md").read_text()
    assert [option for option in re.findall(r"--[a-z-]+", done.stdout) if option not in manual] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("jitdump", "no trace"),
        ("jitdump - --frobnicate", "unknown option --frobnicate"),
        ("jitdump - --target", "--target needs a value"),
        ("jitdump - --target gfx803", "gfx803"),
        ("jitdump - --target gfx942 --target gfx803 --export /dev/null", "gfx803"),
        ("jitdump - --target gfx942:junk", "as in :sramecc+:xnack-"),
        ("jitdump - --target gfx90a:xnack", "no target 'gfx90a:xnack'"),
        ("jitdump - --target gfx90a:xnack+:xnack-", "no target"),
        ("jitdump - --target gfx1151:xnack+", "write gfx1151"),
        ("jitrun - --device sim:gfx942:", "no target 'gfx942:'"),
        ("jitdump - --show everything", "trace, plan, steps, ir, isa or stats"),
        ("jitdump - -o /no/such/folder/x", "cannot write /no/such/folder/x"),
        ("jitdump - other.trace", "one trace at a time"),
        ("jitdump /no/such.trace", "cannot read /no/such.trace"),
        ("jitdump /", "Is a directory"),
        ("jitdump /dev/zero", "limit"),
        ("jitdump - --plugin /no/such.so", "--plugin"),
        ("jitrun - --device abacus", "abacus"),
        ("jitrun - --device sim:gfx803", "gfx803"),
        ("jitrun - --set m=3", "the trace has n, t, k"),
        ("jitrun - --set n", "NAME=VALUE"),
        ("jitrun - --set n=-1", "0 or more"),
        ("jitrun - --set n=1.5", "whole number"),
        ("jitrun - --set n=99999999999999999999", "whole number"),
        ("jitrun - --set t=warm", "not a value of type f32"),
        ("jitrun - --set k=128", "not a value of type i8"),
        ("jitrun - --seed x", "whole number"),
        ("jitrun - --tolerance nan", "takes a number"),
        ("jitrun - --device ref --in y=a.npy", "an input of the trace"),
        ("jitrun - --device ref --in x=a.npy --in x=b.npy", "given already"),
        ("jitrun - --device ref --in x=/no/such.npy", "cannot read /no/such.npy"),
        ("jitrun - --device ref --out /dev/null", "Not a directory"),
    ],
)
def test_bad_usage(line, message):
    assert message in refusal(*line.split())


@pytest.mark.parametrize("name", ["jitdump", "jitrun"])
def test_a_malformed_trace_gets_its_place_and_cause(name, tmp_path):
    (tmp_path / "bad.trace").write_text("x = input f32[4]\ny = ad(x, x)\noutput y\n")
    assert re.match(rf"{tmp_path}/bad.trace:2:5: .*\bad\b.*\badd\b", refusal(name, tmp_path / "bad.trace"))


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has an AMD GPU")
def test_real_hip_without_a_gpu():
    assert ctypes.util.find_library("amdhip64")
    assert re.search(r"\bno\b.*(GPU|device)", refusal("jitrun", NORM, "--device", "hip", status=1))
    done = command("jitrun", NORM, "--check", "--json")
    assert done.returncode == 0 and "using the simulator" in done.stderr
    assert json.loads(done.stdout)["device"] == "sim:gfx942"


def test_json_and_the_cache(tmp_path):
    env = {"WAVEFUSE_CACHE_DIR": str(tmp_path)}
    dumped = report_of("jitdump", NORM.read_text(), env=env)
    assert (dumped["cache"], dumped["min_bytes"]) == ("miss", 5 * 8192) and dumped["compile_ms"] > 0
    assert dumped["launches"][0].keys() & (LAUNCH_KEYS | COUNT_KEYS) == LAUNCH_KEYS

    ran = Device("sim", env=env).run(NORM.read_text())
    (launch,) = ran["launches"]
    assert ran["cache"] == "hit" and launch.keys() >= LAUNCH_KEYS | COUNT_KEYS
    assert sum(launch["opcodes"].values()) == launch["instructions"]
    assert Device("sim", env=env).run(NORM.read_text(), "--no-cache")["cache"] == "miss"

    for option, entries in ("--cache-info", 1), ("--clear-cache", 0):
        assert json.loads(command("jitdump", option, "--json", env=env).stdout)["entries"] == entries

    report_of("jitdump", NORM.read_text(), env=env)
    command("jitdump", "--clear-cache", env=env | {"WAVEFUSE_CACHE_MB": "0"})
    assert report_of("jitdump", NORM.read_text(), env=env)["cache"] == "miss"


@pytest.mark.parametrize("chip", CHIPS)
def test_views_and_the_code_object(chip, tmp_path):
    views = {
        "trace": "rmsnorm(",
        "plan": "RowNormPlan",
        "ir": "amdgpu_kernel",
        "isa": "s_endpgm",
        "stats": "model",
    }
    shown = [f"--show={view}" for view in views]
    report = report_of("jitdump", NORM.read_text(), "--target", chip, "-o", tmp_path / "code", *shown)
    text = command("jitdump", NORM, "--target", chip, *shown).stdout
    for view, word in views.items():
        assert word in report[view] and word in text
    code = (tmp_path / "code").read_bytes()
    assert code[:4] == b"\x7fELF" and chip.encode() in code
    assert b"hidden_" not in code  # no hidden arguments


def test_an_exported_program_runs_and_is_checked(tmp_path):
    file = tmp_path / "norm.wfp"
    assert command("jitdump", NORM, "--target=gfx942", "--target=gfx1151", "--export", file).returncode == 0
    assert "s_endpgm" in command("jitdump", file, "--target=gfx1151", "--show=isa").stdout
    for device in "sim:gfx942", "sim:gfx1151", "ref":
        done = command("jitrun", file, "--device", device, "--set", "n=19", "--check")
        assert done.returncode == 0 and done.stdout.endswith("check passed\n"), done.stderr
    assert "gfx90a" in refusal("jitrun", file, "--device", "sim:gfx90a")
    assert "compiled already" in refusal("jitrun", file, "--unfused")
    file.write_bytes(file.read_bytes()[:-1])
    assert str(file) in refusal("jitdump", file)


def test_an_exported_program_is_checked_by_the_rules_of_its_flags(tmp_path):
    file, trace = tmp_path / "divide.wfp", "x = input f32[512]\ny = input f32[512]\noutput z = div(x, y)"
    for flags, tolerance in ([], 0), (["--fast-math"], 1e-4):
        assert command("jitdump", "-", *flags, "--export", file, stdin=trace).returncode == 0
        report = json.loads(command("jitrun", file, "--device=sim", "--check", "--json").stdout)
        assert (report["check"], report["results"][0]["tolerance"]) == ("passed", pytest.approx(tolerance))


def test_an_exported_program_runs_without_its_plugin(tmp_path):
    file, plugin = tmp_path / "bits.wfp", ("--plugin", BUILD / "lib/libexample_plugin.so")
    trace = "a = input i32[8]\noutput y = hamming(a, neg(a))"
    assert command("jitdump", "-", *plugin, "--export", file, stdin=trace).returncode == 0
    assert command("jitrun", file, "--device=sim").returncode == 0
    assert "hamming" in refusal("jitrun", file, "--device=sim", "--check")
    assert command("jitrun", file, "--device=sim", "--check", *plugin).returncode == 0


def test_set_and_seed():
    ref = Device("ref")
    assert ref.compute(SCALE, n=3, t=0.5, k=-1, x=np.array([2, 4, 8]))["y"].tolist() == [0, 1, 3]
    first, again, other = (ref.compute(SCALE, f"--seed={seed}", n=10000, t=1)["y"] for seed in (5, 5, 6))
    assert (first == again).all() and (first != other).mean() > 0.99
    assert abs(first.mean()) < 0.05 and abs(first.std() - 1) < 0.05


def test_integers_are_shown_in_full():
    trace = f"k = scalar i64 = {2**53 + 1}\noutput y = neg(k)"
    assert f"= -{2**53 + 1}\n" in command("jitrun", "-", "--device=ref", stdin=trace).stdout


def test_a_broken_condition_names_the_dims():
    trace = "dim n = {}\nx = input f32[n]\noutput y = max(x)"
    assert "at n=0, max: " in refusal("jitdump", "-", "--set=n=0", stdin=trace.format(4))
    assert "at the default n=0, max: " in refusal("jitdump", "-", "--set=n=4", stdin=trace.format(0))


def test_a_name_from_pytorch_gets_advice():
    assert "use permute" in refusal("jitdump", "-", stdin="x = input f32[2, 2]\noutput y = transpose(x)")


def test_random_indices_are_useful():
    trace = """
        table = input f32[50, 4]
        read = input i32[32]
        write = input i64[32]
        store table[write] = gather(table, read)
        r = add(read, 0)
        w = add(write, 0)
        output r
        output w"""
    result = Device("ref").compute(trace)
    reads, writes = (result[name][(result[name] >= 0) & (result[name] < 50)] for name in "rw")
    assert len(reads) == 30 and len(set(reads)) > 15
    assert len(writes) == len(set(writes)) == 30


@pytest.mark.parametrize(
    "declaration", ["f32[1000000000000] strides [0]", "i32[1000000, 1000000] strides [1, 1]"]
)
def test_a_vast_input_in_little_memory_is_filled_at_once(declaration):
    trace = f"x = input {declaration}\noutput y = slice(x, axis=0, stop=1)"
    y = Device("ref").compute(trace, "--check")["y"]
    assert y.any() and np.abs(y).max() <= 100


def other_names(file):
    """Ways to the same file: as it is, by a detour, and by both kinds of link."""
    folders = [file.parent / name for name in ("soft", "hard", "detour")]
    for folder in folders:
        folder.mkdir()
    (folders[0] / file.name).symlink_to(file)
    (folders[1] / file.name).hardlink_to(file)
    return [file, folders[0] / file.name, folders[1] / file.name, folders[2] / ".." / file.name]


def test_jitdump_never_overwrites_an_input(tmp_path):
    trace, plugin = tmp_path / "scale.trace", tmp_path / "plugin.so"
    trace.write_text(SCALE)
    for path in other_names(trace):
        assert "would overwrite the input" in refusal("jitdump", trace, "-o", path)
        assert "--export another" in refusal("jitdump", trace, "-o", tmp_path / "code", "--export", path)
    with trace.open() as redirected:
        done = subprocess.run(
            [BUILD / "bin/jitdump", "-", "-o", trace], stdin=redirected, capture_output=True
        )
    assert done.returncode == 2 and trace.read_text() == SCALE and not (tmp_path / "code").exists()
    plugin.write_bytes((BUILD / "lib/libexample_plugin.so").read_bytes())
    assert "would overwrite the input" in refusal("jitdump", trace, "--plugin", plugin, "-o", plugin)


@pytest.mark.parametrize("name", ["x", "y"])
def test_jitrun_never_overwrites_an_input(tmp_path, name):
    trace, file = "x = input f32[2]\noutput y = abs(x)\nstore x = neg(x)", tmp_path / f"{name}.npy"
    np.save(file, [-1, 2])
    for folder in [*(path.parent for path in other_names(file)), tmp_path / "new/.."]:
        message = refusal("jitrun", "-", "--device=ref", f"--in=x={file}", "--out", folder, stdin=trace)
        assert f"would overwrite the input {file}; give --out another path" in message
    assert np.load(file).tolist() == [-1, 2] and list(tmp_path.glob("*.npy")) == [file]


def test_results_may_lie_beside_inputs_and_replace_old_results(tmp_path):
    for x in [1, 2], [3, 4]:
        np.save(tmp_path / "x.npy", x)
        Device("ref").run(SCALE, f"--in=x={tmp_path}/x.npy", "--out", tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [6, 8]


def test_random_blocks_have_sane_scales():
    trace = "w = input ptq1_0[64, 1024]\nq = input q8_1[3, 1024]\ny = ptq1_0_matmul(w, q)\noutput y"
    assert 0.3 < Device("ref").compute(trace)["y"].std() < 3


def test_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([BUILD / "bin/jitdump", NORM], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_a_long_run_shows_progress_on_a_terminal(tmp_path):
    # Hours of work in little memory, so that no host finishes before the first report.
    trace = tmp_path / "long.trace"
    trace.write_text("x = input f32[1048576, 1]\nw = input f32[1048576]\ny = sum(tanh(mul(x, w)))\noutput y")
    terminal, line = pty.openpty()
    with (
        open(terminal, "rb") as screen,
        subprocess.Popen([BUILD / "bin/jitrun", trace, "--device=sim"], stderr=line) as run,
    ):
        os.close(line)
        try:
            shown = b""
            while b"workgroups" not in shown:
                shown += screen.read1()
        finally:
            run.kill()
    assert re.search(rb"simulating launch 1 of \d: \d+ of \d+ workgroups", shown)
