"""Two ranks over Gloo against one process. Run as a script, this file is one of the ranks."""

import datetime
import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from tests.pytorch.flashinfer_reference import Batch, check, indptr
from wavefuse import flashinfer
from wavefuse.flashinfer.distributed import all_merge_state, all_reduce_add_rmsnorm

SHARDS = [[20, 0, 3, 0], [11, 9, 0, 0]]  # how many keys of each request a rank holds
PATIENCE = 120  # seconds
ROOT, MODULE = Path(__file__).parents[2], "tests.pytorch.test_flashinfer_ranks"


def problem():
    torch.manual_seed(0)
    batch = Batch([1, 2, 1, 1], [sum(lengths) for lengths in zip(*SHARDS, strict=True)])
    return batch, torch.randn(len(SHARDS), 5, 64).half(), torch.randn(5, 64).half(), torch.randn(64).half()


def attend(batch, ks, vs):
    wrapper = flashinfer.BatchPrefillWithRaggedKVCacheWrapper(torch.empty(0))
    wrapper.plan(batch.qo_indptr, indptr(map(len, ks)), 6, 2, 32, o_data_type=torch.float32)
    return wrapper.run_return_lse(batch.q, torch.cat(ks), torch.cat(vs))


def run_rank(rank, folder):
    timeout = datetime.timedelta(seconds=PATIENCE)
    dist.init_process_group("gloo", f"file://{folder}/meet", timeout, len(SHARDS), rank)
    batch, parts, residual, weight = problem()
    ks, vs = ([x.split(n)[rank] for x, *n in zip(xs, *SHARDS, strict=True)] for xs in (batch.ks, batch.vs))
    state = all_merge_state(*attend(batch, ks, vs))
    all_reduce_add_rmsnorm(parts[rank], residual, weight)
    torch.save([*state, parts[rank], residual], folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_match_one_process(tmp_path):
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(ROOT / "python"),
    }
    ranks = [
        subprocess.Popen([sys.executable, "-m", MODULE, rank, tmp_path], cwd=ROOT, env=environment)
        for rank in "01"
    ]
    try:
        assert [rank.wait(PATIENCE) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in "01")
    assert all(map(torch.equal, first, second))

    batch, parts, residual, weight = problem()
    alone, expected = attend(batch, batch.ks, batch.vs), batch.expected()
    check(alone, expected)
    check(first[:2], expected)
    torch.testing.assert_close(first[1], alone[1])
    total = parts.sum(0)
    flashinfer.fused_add_rmsnorm(total, residual, weight)
    assert torch.equal(first[2], total) and torch.equal(first[3], residual)


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), Path(sys.argv[2]))
