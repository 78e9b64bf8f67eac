"""jitdump as a tuner's tool: estimates, redone work, lines, names, one launch, the summary and the page."""

import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from tests.traces.suite import Device, command, report_of

NORM = """dim n = 8192
x = input bf16[n, 4096]
r = input bf16[n, 4096]

# a comment
s = add(x,
        r)
y = rmsnorm(s)
output y
"""
SPLIT = "dim n = 1\nx = input f32[n, 1048576]\ntotal = sum(x)\noutput total\n"


def model(layers):
    text = "x0 = input f16[64, 256]\n"
    for i in range(layers):
        text += f"w{i} = input f16[256, 256]\nh{i} = rmsnorm(x{i})\nx{i + 1} = matmul(h{i}, w{i})\n"
    return text + f"output y = x{layers}\n"


def dump(text, *args):
    done = command("jitdump", "-", *args, stdin=text)
    assert done.returncode == 0, done.stderr
    return done.stdout


def launches(text, *args):
    return report_of("jitdump", text, *args)["launches"]


def test_estimates_are_for_the_dims_given():
    small, large = (report_of("jitdump", NORM, f"--set=n={n}", "--show=plan") for n in (5000, 8000))
    assert small["variant"] == large["variant"]
    for report, n in (small, 5000), (large, 8000):
        (launch,) = report["launches"]
        assert (launch["bound"], launch["model_bytes"], launch["redone"]) == ("memory", 3 * n * 8192, [])
        assert report["estimate_us"] == launch["estimate_us"] > max(launch["bounds_us"].values())
        assert (
            f"{n} rows" in report["plan"] and f"{launch['estimate_us']:.1f} us by the model" in report["plan"]
        )
    assert 1.4 < large["estimate_us"] / small["estimate_us"] < 1.6

    (tiny,) = launches(NORM, "--set=n=1")
    assert tiny["bound"] == "latency" and 0 < tiny["fill"] < 0.01
    (ran,) = Device("sim").run(NORM, "--set=n=1")["launches"]
    assert ran.items() >= tiny.items() and ran["bytes_touched"] == ran["model_bytes"]
    empty = report_of("jitdump", NORM, "--set=n=0", "--show=plan", "--show=summary")
    assert empty["estimate_us"] == 0 and "skipped" in empty["plan"] and "0 launches" in empty["summary"]


def test_other_bounds():
    (waves,) = launches("x = input f16[16777216]\noutput y = pow(sin(x), cos(x))")
    product = launches("a = input f32[8192, 8192]\nb = input f32[8192, 8192]\noutput y = matmul(a, b)")[0]
    assert (waves["bound"], product["bound"]) == ("vector", "matrix")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_source_lines(newline):
    (launch,) = launches(NORM.replace("\n", newline))
    assert (launch["lines"], launch["values"]) == ([6, 8, 9], ["s", "y"])
    assert "  source    lines 7, 9-10\n" in dump("\n" + NORM)


def test_redone_work():
    """Each tile of columns works out the operand's rows afresh."""
    text = "a = input f16[512, 512]\nb = input f16[512, 512]\nc = abs(a)\noutput y = matmul(c, b)"
    report = report_of("jitdump", text, "--show=plan")
    columns = int(re.findall(r"tiles of \d+ x (\d+)", report["plan"])[0])
    (work,) = report["launches"][0]["redone"]
    assert (work["value"], work["times"]) == ("c", 512 // columns)
    assert f"c = abs, {512 // columns} times over" in report["plan"]

    text = "x = input f32[4096, 1024]\ns = abs(x)\nm = max(max(s, 1), 0)\noutput y = sub(s, m)"
    redone = [work for launch in launches(text) for work in launch["redone"]]
    assert [(work["value"], work["times"], work["first_launch"]) for work in redone] == [("s", 1, 1)]
    assert launches("x = input f32[3]\noutput y = sin(x)")[0]["redone"] == []  # idle lanes redo nothing


def test_a_cast_is_not_called_the_work_before_it():
    text = "a = input f32[512, 512]\nb = input f64[512, 512]\noutput y = matmul(a, b)"
    assert ": a cast of a = input, " in dump(text)


def test_sorted_experts_are_not_called_redone():
    text = """x = input bf16[2048, 1, 512]
    ids = input i32[2048]
    experts = input bf16[16, 512, 256]
    output y = matmul(x, gather(experts, ids))"""
    report = report_of("jitdump", text, "--show=plan")
    assert [launch["redone"] for launch in report["launches"]] == [[], []]
    assert "needs the rows sorted" in report["plan"] and "partial results" not in report["plan"]


def test_the_launches_of_a_store_that_adds_say_what_they_are():
    text = "x = input f32[99, 8]\ni = input i32[50]\nv = input f32[50, 8]\nstore x[i] += v"
    report = report_of("jitdump", text, "--show=plan")
    sort, store = report["launches"]
    assert (sort["kernel"], sort["lines"]) == ("wf_intrinsic_merge_runs_i32_50x2_0", [2])
    assert store["kernel"] == "wf_intrinsic_sum_equals_f32_50x8_1" and 4 in store["lines"]
    assert "copy" not in report["plan"]


def test_a_cast_for_a_product_is_not_called_the_product():
    plan = dump(model(2), "--show=plan")
    assert "a cast for x1 = matmul" in plan and "writes    h0 as f16 (workspace)" in plan


def test_many_tiny_products_are_bound_by_memory():
    (launch,) = launches("a = input f32[999999, 3, 3]\nb = input f32[999999, 3, 1]\noutput y = matmul(a, b)")
    assert (launch["kernel"], launch["bound"]) == ("wf_map_matmul_f32_999999x3x1_0", "memory")


def test_kernel_names():
    assert launches(NORM)[0]["kernel"] == "wf_rows_add_rmsnorm_bf16_Nx4096_0"
    renamed = re.sub(r"\b(\w)\b", r"my.\1", NORM)
    assert launches(renamed, "--no-cache")[0]["kernel"] == launches(NORM)[0]["kernel"]
    assert [launch["kernel"] for launch in launches(SPLIT)] == [
        "wf_rows_sum_f32_Nx1048576_pass1_0",
        "wf_rows_sum_f32_Nx1048576_pass2_1",
    ]


@pytest.mark.parametrize("target", ["gfx1151", "sm_90"])
def test_one_launch(target):
    first, second = (launch["kernel"] for launch in launches(SPLIT, "--target", target))
    views = ["plan", "steps", "ir", "isa", "stats"]
    for which, number, own, other in (
        (1, 1, first, second),
        (second, 2, second, first),
        ("total", 2, second, first),
    ):
        report = report_of(
            "jitdump", SPLIT, "--target", target, "--launch", which, *(f"--show={v}" for v in views)
        )
        assert [launch["number"] for launch in report["launches"]] == [number]
        assert re.findall(r"^launch (\d)", report["plan"] + report["steps"], re.M) == [str(number)] * 2
        assert all(own in report[view] and other not in report[view] for view in views if view != "steps")
        assert "ret void" in report["ir"] and re.search(r"s_endpgm|ret;", report["isa"])
    for which in "0", "3", "nothing":
        done = command("jitdump", "-", "--launch", which, stdin=SPLIT)
        assert (done.returncode, done.stdout) == (2, "") and "there are 2" in done.stderr


def test_a_buffer_picks_a_launch():
    text = model(2) + "cache = input f16[64, 256]\nstore cache = x2"
    every = launches(text)
    for name, value in ("x0", "h0"), ("w1", "x2"), ("cache", "x2"), ("y", "x2"):
        assert launches(text, "--launch", name) == launches(text, "--launch", value) != every
    assert command("jitdump", "-", "--launch", "w", stdin=text).returncode == 2


def test_two_results_cannot_share_a_file(tmp_path):
    done = command("jitdump", "-", "--html", tmp_path / "out", "-o", tmp_path / "out", stdin=NORM)
    assert done.returncode == 2 and "of their own" in done.stderr and not (tmp_path / "out").exists()


def test_the_summary_adds_up():
    report = report_of("jitdump", model(80), "--show=summary")
    every = report["launches"]
    kernels = {launch["kernel"] for launch in every}
    assert report["estimate_us"] == pytest.approx(sum(launch["estimate_us"] for launch in every), 1e-5)
    assert f"{len(every)} launches of {len(kernels)} kernels" in report["summary"]
    rows = [row.split() for row in report["summary"].splitlines() if "wf_" in row]
    assert len(rows) == len(kernels) and sum(int(row[3]) for row in rows) == len(every)
    assert [float(row[0]) for row in rows] == sorted((float(row[0]) for row in rows), reverse=True)
    assert "summary for gfx942" in dump(SPLIT) and "summary" not in dump(NORM)


def test_a_program_file_says_that_it_has_no_estimates(tmp_path):
    file = tmp_path / "split.wfp"
    dump("x = input f32[1048576]\noutput y = sum(x)", "--export", file)
    report = json.loads(command("jitdump", file, "--json", "--launch=2", "--show=plan").stdout)
    assert report["estimate_us"] is report["launches"][0]["bound"] is None
    assert report["plan"].startswith("launch 2")
    assert "no estimates" in command("jitdump", file, "--show=summary").stderr
    assert command("jitdump", file, "--html", tmp_path / "page").returncode == 0
    assert command("jitdump", file, "--html", file).returncode == 2


# ---- The page ----

MARKUP = """</script><!-- <img src=x onerror="document.title='ran'"> &amp; "DATA" \\ é"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def page(tmp_path):
    trace = tmp_path / "<b>&lt;.trace"
    trace.write_text(f"# {MARKUP}\n{model(80)}".replace("h7", "__proto__"))
    assert command("jitdump", trace, "--html", tmp_path / "page.html").returncode == 0
    return tmp_path / "page.html"


def test_the_page_is_self_contained_and_text_stays_text(page):
    parsed = Page(page.read_text())
    assert [tag for tag, _ in parsed.tags if tag in ("script", "img", "b", "link")] == ["script"] * 2
    assert not any({"src", "href"} & attributes.keys() for _, attributes in parsed.tags)
    data = json.loads(next(text for text in parsed.texts if text.startswith('{"file"')))
    assert MARKUP in data["source"] and data["file"].endswith("<b>&lt;.trace")
    assert data["isa"].keys() == {launch["kernel"] for launch in data["launches"]}
    assert len(data["plans"]) == len(data["steps"]) == len(data["launches"]) >= 80


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(page, tmp_path):
    """A script that is added to the page clicks on the line of x41."""
    line = 2 + 3 * 41
    page.write_text(page.read_text() + f"<script>$('source').children[{line - 1}].click(); pick()</script>")
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}/user",
    ]
    done = subprocess.run(
        ["chromium", *options, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=600
    )
    shown = Page(done.stdout)
    assert not any(tag in ("img", "b") for tag, _ in shown.tags)
    assert f"# {MARKUP}" in shown.texts and str(tmp_path / "<b>&lt;.trace") in shown.texts
    picked = [a["data-line"] for _, a in shown.tags if "data-line" in a and "picked" in a["class"]]
    assert str(line) in picked and "x41 = matmul" in shown.texts
    assert any(text.startswith("wf_") and "s_endpgm" in text for text in shown.texts)
