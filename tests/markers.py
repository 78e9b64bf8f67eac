"""A test that does not apply is deselected, so that a skip always means that something is missing."""

from pathlib import Path

import pytest

from tests.tally import NO_SHARED_DATA


def need_shared(path):
    """Other people's data, which a clone does not have."""
    found = Path(__file__).resolve().parents[2] / "shared" / path
    if not found.exists():
        pytest.skip(f"{NO_SHARED_DATA}{path}")
    return found


def deselect(config, items, marker):
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
    items[:] = [item for item in items if not item.get_closest_marker(marker)]
