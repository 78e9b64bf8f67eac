"""A user's intrinsics, those of examples/intrinsic, in trace text, in the tools and in the cache key."""

from tests.traces.suite import BUILD, ROOT, command, report_of

PLUGIN = ("--plugin", BUILD / "lib/libexample_plugin.so")
TRACE = (ROOT / "examples/intrinsic/bit_errors.trace").read_text()


def test_both_kinds_fuse_into_one_launch(sim):
    assert len(sim.run(TRACE, *PLUGIN, "--check")["launches"]) == 1


def test_a_pointwise_intrinsic_fuses_like_an_operation(sim):
    trace = "a = input i32[9, 300]\nb = input i32[300]\ny = sum(mul(hamming(a, add(b, 1)), 2))\noutput y"
    assert len(sim.run(trace, *PLUGIN, "--check")["launches"]) == 1


def test_jitdump_shows_them():
    views = report_of("jitdump", TRACE, *PLUGIN, "--show", "trace", "--show", "plan", "--show", "isa")
    for name in ("hamming", "cumsum"):
        assert name in views["trace"] and name in views["plan"]
    assert "v_bcnt_u32_b32" in views["isa"]


def test_they_are_unknown_without_the_plugin():
    done = command("jitdump", "-", stdin=TRACE)
    assert done.returncode == 2 and "unknown operation 'hamming'" in done.stderr


def test_an_intrinsic_wins_over_a_newer_operation_of_its_name():
    """The operation is left the other spellings, and is printed in one of them."""
    text = "x = input i32[4]\noutput theirs = cumsum(x), ours = CUMSUM(x)"
    printed = report_of("jitdump", text, *PLUGIN, "--show", "trace")["trace"]
    assert "= cumsum(x)  # i32[4]" in printed and "= Cumsum(x, axis=0)  # i64[4]" in printed


def test_the_shape_rule_speaks():
    done = command("jitdump", "-", *PLUGIN, stdin="x = input f32[4]\ny = cumsum(x)\noutput y")
    assert done.returncode == 2 and "it takes i32, not f32" in done.stderr


def test_other_bitcode_under_the_same_name_is_another_cache_entry(tmp_path):
    def cache(plugin):
        return report_of("jitdump", TRACE, "--plugin", plugin, env={"WAVEFUSE_CACHE_DIR": str(tmp_path)})[
            "cache"
        ]

    other = BUILD / "lib/libother_plugin.so"
    assert [cache(PLUGIN[1]), cache(PLUGIN[1]), cache(other), cache(other)] == ["miss", "hit", "miss", "hit"]
