"""Python stacks read from outside, against the interpreter's own account of them."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import ROOT

PROGRAM = Path(__file__).parent / "programs" / "python_threads.py"
INTERPRETERS = sorted(
    {
        str(path.resolve())
        for path in [
            Path(sys.executable),
            Path("/usr/bin/python3"),
            *ROOT.glob(".cache/python-*/bin/python"),
        ]
        if path.exists()
    }
)


def look_once_it_reads(build_dir, pid, file):
    deadline = time.monotonic() + 60
    while True:
        command = [build_dir / "tests" / "probe" / "print_snapshot", str(pid), file]
        subprocess.run(command, check=True)
        process = next(p for p in json.loads(file.read_text())["processes"] if p["pid"] == pid)
        settled = all("python" in thread and not thread["woke"] for thread in process["threads"])
        if settled or time.monotonic() > deadline:
            return process


@pytest.mark.parametrize("start", ["directly", "fork"])
@pytest.mark.parametrize("python", INTERPRETERS)
def test_stacks_match_the_interpreters_own(python, start, build_dir, tmp_path):
    command = [python, PROGRAM, start]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        own = json.loads(job.stdout.readline())
        process = look_once_it_reads(build_dir, own["pid"], tmp_path / "snapshot.json")
        assert job.communicate("typed\n", timeout=60)[0] == "typed\n"

    main, *others = process["threads"]
    assert process["name"] == PROGRAM.name
    assert main["call"]["descriptors"][0]["is_standard_input"]
    line = PROGRAM.read_text().splitlines().index("    print(input())") + 1
    assert (main["python"][0]["function"], main["python"][0]["line"]) == ("main", line)
    assert {
        str(thread["tid"]): [[f["function"], f["file"], f["line"]] for f in thread["python"]]
        for thread in others
    } == own["stacks"]
