"""A program is planned for the number of compute units that it will run on."""

import json

import pytest

from tests.traces.suite import CHIPS, command, hipsim

SUM = "x = input f32[4, 262144]\ny = sum(x, axis=-1)\noutput y\n"


def grids(tool, *args, text=SUM):
    done = command(tool, "-", "--json", *args, stdin=text)
    assert done.returncode == 0, done.stderr
    return [launch["grid"] for launch in json.loads(done.stdout)["launches"]]


def test_the_count_changes_the_plan_and_is_in_the_cache_key():
    usual, small = grids("jitdump"), grids("jitdump", "--compute-units", "2")
    assert usual != small == grids("jitdump", "--compute-units", "2", "--no-cache")
    assert grids("jitdump", "--compute-units", "304") == usual
    assert (
        "of 2 compute units" in command("jitdump", "-", "--compute-units=2", "--show=stats", stdin=SUM).stdout
    )


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("units", ["1", "38", "4096"])
def test_any_count_gives_the_right_answer(chip, units):
    assert grids("jitrun", "--device", f"sim:{chip}", "--compute-units", units, "--check")


def test_jitrun_asks_the_device(monkeypatch):
    usual, small = grids("jitdump"), grids("jitdump", "--compute-units", "2")
    for name, value in hipsim("gfx942/2").env.items():
        monkeypatch.setenv(name, value)
    assert grids("jitrun", "--device", "hip", "--check") == small
    assert grids("jitrun", "--device", "hip", "--compute-units", "304") == usual


def test_an_exported_program_keeps_its_plan(tmp_path):
    small = grids("jitdump", "--compute-units", "2", "--export", tmp_path / "small")
    done = command("jitrun", tmp_path / "small", "--device", "sim", "--check", "--json")
    assert [launch["grid"] for launch in json.loads(done.stdout)["launches"]] == small


@pytest.mark.parametrize("units", ["4097", "-1", "many"])
def test_an_impossible_count_is_refused(units):
    done = command("jitdump", "-", "--compute-units", units, stdin=SUM)
    assert done.returncode == 2 and units in done.stderr
