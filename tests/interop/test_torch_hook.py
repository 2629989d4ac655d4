"""The PyTorch hook, in real programs on Gloo. Importing torch is slow, so each run tests much."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
TOUR = PROGRAMS / "torch_tour.py"
TROUBLES = PROGRAMS / "torch_troubles.py"


def run(*command, **variables):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"} | variables
    command = [str(word) for word in command]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)


class Traced:
    def __init__(self, llmbench, folder, *command, stall="120s", **variables):
        self.out = folder / "run"
        options = "--out", self.out, "--stall", stall, "--on-fault", "kill"
        self.result = run(llmbench, "trace", *options, "--", *command, **variables)
        self.report = json.loads((self.out / "report.json").read_text())
        self.text = run(llmbench, "dump", self.out).stdout
        lines = run(llmbench, "dump", self.out, "--format", "jsonl").stdout.splitlines()
        self.records = [json.loads(line) for line in lines]

    def calls(self, rank, **fields):
        wanted = (fields | {"rank": rank}).items()
        return [record for record in self.records if wanted <= record.items()]

    def exceptions(self):
        return re.findall(r"^# [\d.]+  (.*)", self.text, re.M)

    def blame(self):
        return [(finding["kind"], finding["culprits"]) for finding in self.report["findings"]]


def line_of(program, site):
    lines = program.read_text().splitlines()
    return 1 + next(n for n, line in enumerate(lines) if line.endswith(f"# site: {site}"))


def is_at(call, program, site):
    return (call["site"]["file"], call["site"]["line"]) == (str(program), line_of(program, site))


def summary(call):
    fields = "op", "count", "dtype", "reduce_op", "root", "peer"
    return " ".join(str(call[field]) for field in fields if field in call)


@pytest.fixture(scope="module")
def versions(torch_python):
    """Of Python and of PyTorch."""
    code = "import sys, importlib.metadata as m; print(sys.version.split()[0], m.version('torch'))"
    found = run(torch_python, "-c", code).stdout.split()
    return [tuple(int(part) for part in version.split(".")[:2]) for version in found]


@pytest.fixture(scope="module")
def tour(llmbench, torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tour")
    traced = Traced(llmbench, folder, torch_python, TOUR, folder)
    assert traced.result.returncode == 0, traced.result.stderr
    return traced


def test_a_traced_program_computes_the_same(tour, torch_python, tmp_path):
    assert run(torch_python, TOUR, tmp_path).returncode == 0
    for name in "results-0", "results-1", "results-2":
        assert (tour.out.parent / name).read_text() == (tmp_path / name).read_text()
    assert "llmbench tracer" not in tour.result.stderr


def test_a_legal_program_passes(tour):
    assert (tour.report["verdict"], tour.blame()) == ("pass", [])
    assert [rank["rank"] for rank in tour.report["ranks"]] == [0, 1, 2]
    assert not any("plugin" in note for note in tour.report["notes"])


@pytest.mark.parametrize("rank", range(3))
def test_each_call_is_recorded_once_with_what_ranks_must_agree_on(tour, rank):
    calls = tour.calls(rank)[:13]
    assert [summary(call) for call in calls] == [
        f"InitProcessGroup 3 {rank}",
        "AllReduce 4 f32 max",
        "Broadcast 5 int8 1",
        "Reduce 6 int64 bor 2",
        "AllGather 4 f32",
        "Gather 4 f32 0",
        "Scatter 4 f32 2",
        "Barrier",
        "Barrier",
        "AllReduce 7 f32 sum",
        "AllReduce 4 f32 sum",
        "AllReduce 4 f32 min",
        "AlltoAll f32",
    ]
    assert [call["seq"] for call in calls[1:]] == list(range(1, 13))
    assert all(call["called_ns"] <= call["finished_ns"] for call in calls)


def test_the_site_is_the_programs_own_line(tour):
    assert is_at(tour.calls(0, op="AllReduce")[0], TOUR, "first")
    assert is_at(tour.calls(0, op="Broadcast", dtype="uint8")[0], TOUR, "objects")


def test_a_receive_from_any_rank_learns_its_source(tour):
    [receive] = tour.calls(0, op="Recv")
    assert (receive["peer"], receive["seq"]) == (1, 1)


def test_groups_are_told_apart_and_matched_across_ranks(tour):
    made = [[call["communicator"] for call in tour.calls(rank, op="NewGroup")] for rank in range(3)]
    first, second, third = made[2]
    assert len({first, second, third}) == 3
    assert made[:2] == [[second], [first, third]]
    [broadcast] = tour.calls(1, communicator=first, seq=1)
    assert broadcast["root"] == 1
    assert is_at(broadcast, TOUR, "subgroup")

    created = [call for call in tour.calls(2) if call["op"] in ("InitProcessGroup", "NewGroup")]
    destroyed = [call["communicator"] for call in tour.calls(2, op="CommDestroy")]
    assert sorted(destroyed) == sorted({call["communicator"] for call in created})
    [after_second_init] = tour.calls(2, count=15)
    assert (after_second_init["communicator"], after_second_init["seq"]) == (destroyed[-1], 1)


def test_a_refused_call_takes_no_number(tour):
    [refused] = tour.calls(1, root=99)
    assert refused["result"] != 0
    assert not {"seq", "finished_ns"} & refused.keys()


def test_calls_from_cpp_and_compiled_code_are_seen(tour, versions):
    if versions[1] < (2, 4):
        pytest.skip("this PyTorch lets Python register no such kernels")
    [gradients] = tour.calls(0, op="AllReduce", count=11)
    [functional] = tour.calls(0, op="AllReduce", count=14)
    assert is_at(gradients, TOUR, "backward")
    assert is_at(functional, TOUR, "functional")
    assert "finished_ns" in functional
    [compiled] = tour.calls(0, op="AllReduce", count=13)
    assert compiled["site"]["file"] == str(TOUR)


def test_processes_that_make_no_call_reserve_no_trace(tour):
    sizes = sorted(file.stat().st_size for file in tour.out.glob("traces/*.trace"))
    assert len(sizes) == 4, "the three ranks and their parent, but not their forked helpers"
    assert sizes[0] < 8192
    assert not any("in a helper" in line for line in tour.exceptions())


def test_exceptions_and_the_failed_call_of_spawned_ranks(
    llmbench, torch_python, versions, tmp_path
):
    traced = Traced(llmbench, tmp_path, torch_python, TROUBLES, "spawn", "exceptions", tmp_path)
    [abandoned] = traced.calls(0, op="AllReduce")
    assert is_at(abandoned, TROUBLES, "abandoned")
    assert (abandoned["seq"], "finished_ns" in abandoned) == (2, False)
    assert abandoned["result"] != 0

    def at(site):
        return f"torch_troubles.py:{line_of(TROUBLES, site)}"

    expected = [
        f"ZeroDivisionError: division by zero  raised in <lambda>, {at('thread')}  not caught",
        f"LookupError: the end  raised in raise_all_kinds, {at('uncaught')}  not caught",
    ]
    of_rank_0, *of_rank_1 = traced.exceptions()
    assert of_rank_0.endswith(f"{at('abandoned')}  not caught")
    if versions[0] >= (3, 12):
        swallowed, polled, *of_rank_1 = of_rank_1
        assert swallowed.startswith("JSONDecodeError: Expecting")
        assert swallowed.endswith(f"{at('parse')}  caught in raise_all_kinds, {at('handler')}")
        assert polled.startswith("KeyError: 'polled'")
    assert of_rank_1 == expected


def test_a_mismatch_under_torchrun(llmbench, torch_python, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"
    command = torch_python, "-m", "torch.distributed.run", *options, TROUBLES
    traced = Traced(llmbench, tmp_path, *command, stall="20s")
    assert traced.blame() == [("op_mismatch", [1])]
    assert f"torch_troubles.py:{line_of(TROUBLES, 'skipped')}" in traced.result.stderr


@pytest.mark.parametrize(
    ("trouble", "waits_in"),
    [
        ("never_joins", "InitProcessGroup"),
        ("never_joins_a_subgroup", "NewGroup"),
    ],
)
def test_a_group_is_recorded_before_it_blocks(llmbench, tmp_path, trouble, waits_in):
    command = sys.executable, TROUBLES, "fork", trouble, tmp_path
    traced = Traced(llmbench, tmp_path, *command, stall="3s")
    assert [finding[0] for finding in traced.blame()] == ["init_failure"]
    assert traced.calls(0)[-1]["op"] == waits_in


def test_a_call_that_reaches_nccl_is_one_call(llmbench, build_dir, torch_python, tmp_path):
    hostccl = build_dir / "lib/llmbench/libhostccl.so"
    command = torch_python, TROUBLES, "fork", "blocked_before_nccl", tmp_path, hostccl
    traced = Traced(llmbench, tmp_path, *command, stall="3s")
    for rank in 0, 1:
        calls = traced.calls(rank, op="AllReduce")
        assert [(call["seq"], call["count"]) for call in calls] == [(1, 3), (2, 4), (3, 5)]
        # Its wait() returned at once, so only NCCL's events can have left the last unfinished.
        assert ["finished_ns" in call for call in calls] == [True, True, False]
        assert ("started_ns" in calls[2]) == (rank == 0)
        assert all(is_at(call, TROUBLES, "nccl") for call in calls)
        assert is_at(traced.calls(rank, op="CommInitRank")[0], TROUBLES, "nccl")
    assert [rank["collectives"] for rank in traced.report["ranks"]] == [3, 3]
    [finding] = traced.report["findings"]
    assert finding["seq"] == 3
    assert "mismatch" not in finding["kind"]
    assert 0 not in finding["culprits"]


@pytest.mark.parametrize("customized", [False, True])
def test_python_without_torch_is_as_it_was(llmbench, torch_python, tmp_path, customized):
    if customized:
        (tmp_path / "sitecustomize.py").write_text("print('customized')")
    code = "import sys; print(sys.path, sorted(sys.modules), sys.modules.get('sitecustomize'))"
    traced = Traced(llmbench, tmp_path, torch_python, "-c", code, PYTHONPATH=str(tmp_path))
    assert traced.result.stdout == run(torch_python, "-c", code, PYTHONPATH=str(tmp_path)).stdout
    assert traced.result.stdout.startswith("customized") == customized
    assert not list(traced.out.glob("traces/*.trace"))


def test_a_broken_hook_warns_once_and_the_program_runs_on(llmbench, torch_python, tmp_path):
    code = """if True:
        import sys, torch, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        x = torch.ones(1)
        dist.all_reduce(x)
        sys.modules["llmbench_hook.sites"].identify = None
        dist.all_reduce(x)
        dist.barrier()
        print(x.item())
    """
    traced = Traced(llmbench, tmp_path, torch_python, "-c", code)
    assert (traced.result.returncode, traced.result.stdout) == (0, "1.0\n")
    assert traced.result.stderr.count("llmbench tracer: ") == 1
    assert [call["op"] for call in traced.records] == ["InitProcessGroup", "AllReduce"]
    assert any("hook failed" in note and "TypeError" in note for note in traced.report["notes"])
    assert traced.report["verdict"] == "inconclusive"


def test_a_program_that_makes_no_group_is_told_so(llmbench, tmp_path):
    traced = Traced(llmbench, tmp_path, sys.executable, "-c", "import torch")
    assert "imported by 1 process, but" in " ".join(traced.report["notes"])


def test_the_hook_swallows_no_signal_and_runs_no_repr(llmbench, torch_python, tmp_path):
    traced = Traced(llmbench, tmp_path, torch_python, PROGRAMS / "torch_interrupted.py")
    assert traced.result.stdout == "missed\n300 deadlines\n"
    assert traced.calls(0)[-1]["op"] == "Broadcast", "it must still be recording"
    assert traced.report["verdict"] == "pass", "no call may be left looking unfinished"


def test_the_very_first_functional_collective_is_seen(llmbench, tmp_path):
    code = """import torch, torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
step = torch.compile(lambda x: all_reduce(x, "sum", dist.group.WORLD) + 1, backend="aot_eager")
print(step(torch.ones(7)).sum().item())
dist.destroy_process_group()"""
    traced = Traced(llmbench, tmp_path, sys.executable, "-c", code)
    assert traced.result.stdout == "14.0\n"
    assert len(traced.calls(0, op="AllReduce", count=7)) == 1
