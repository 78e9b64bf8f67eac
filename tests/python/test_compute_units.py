"""A jit function is planned for its device's number of compute units."""

import os
import subprocess
import sys

from tests.traces.suite import hipsim


def test_python_asks_the_device():
    code = """
import numpy as np, wavefuse as wf
def plan(**options):
    return wf.jit(lambda x: x.sum(-1), **options).inspect(np.ones((4, 262144), np.float32)).plan
assert wf.device("hip").compute_units == 2
assert plan(device="hip") == plan(device="sim", compute_units=2) != plan(device="sim")
assert plan(device="hip", compute_units=304) == plan(device="sim")
"""
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | hipsim("gfx942/2").env | path, check=True)
