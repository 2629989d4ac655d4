"""The programs in scenarios/pytorch, under torchrun and `llmbench run`."""

import json
import os
import subprocess

import pytest
from support import ROOT

PROGRAMS = ROOT / "scenarios" / "pytorch"


@pytest.fixture
def run(llmbench, torch_python, tmp_path):
    def run_scenario(name, *options, exits):
        path = os.pathsep.join([os.path.dirname(torch_python), os.environ["PATH"]])
        finished = subprocess.run(
            [llmbench, "run", PROGRAMS / f"{name}.yaml", "--out", tmp_path, *options],
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert finished.returncode == exits, finished.stdout + finished.stderr
        return json.loads((tmp_path / "report.json").read_text()), finished.stdout

    return run_scenario


def place_of(code, file):
    lines = (PROGRAMS / file).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if code in line)
    return f"{file}:{number}"


def can_see_exceptions(python):
    check = "import sys; sys.exit(sys.version_info < (3, 12))"
    return subprocess.run([python, "-c", check]).returncode == 0


def test_workers_that_loop_back_to_the_broadcast_are_the_culprits(run, torch_python):
    report, text = run("mismatched-broadcast", exits=3)
    finding = report["findings"][0]
    assert (finding["kind"], finding["culprits"]) == ("op_mismatch", [1, 2]), text
    assert place_of("broadcast_object_list(request", "server.py") in text
    assert place_of("dist.all_reduce", "model.py") in text
    assert "request 1" in text
    if can_see_exceptions(torch_python):
        assert finding["cause"]["kind"] == "exception"
        assert "TypeError" in text
        assert place_of('message["content"]', "model.py") in text


def test_the_rank_that_got_no_line_still_reads(run):
    report, text = run("stdin-prompt", exits=3)
    finding = report["findings"][0]
    assert (finding["kind"], finding["cause"]["kind"]) == ("missing_rank", "stdin_read"), text
    (reader,) = (rank for rank in report["ranks"] if rank["collectives"] == 0)
    assert finding["culprits"] == [reader["rank"]]
    assert place_of("input(", "chatbot.py") in text


@pytest.mark.parametrize(("name", "ranks"), [("mismatched-broadcast", 3), ("stdin-prompt", 2)])
def test_the_fixed_twin_passes(run, name, ranks):
    report, text = run(f"{name}-fixed", "--set", "watchdog.stall=60s", exits=0)
    assert (report["verdict"], report["findings"]) == ("pass", []), text
    assert [rank["collectives"] > 100 for rank in report["ranks"]] == [True] * ranks
