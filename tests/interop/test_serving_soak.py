"""A short form of `make soak-engine`."""

import subprocess
import sys

from support import ROOT


def test_cancellations_preemption_and_overload_leave_every_block_free(llmbench):
    soak = ROOT / "tests/benchmarks/serving_soak.py"
    subprocess.run([sys.executable, soak, llmbench, "1200"], check=True, timeout=300)
