"""The engine and llama.cpp as servers on loopback, and the load that measures both."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
STARTUP_LIMIT_S = 600  # with the download


@dataclass(frozen=True)
class Load:
    streams: int
    requests: int
    prompt_tokens: int
    output_tokens: int


DECODE = Load(streams=1, requests=2, prompt_tokens=8, output_tokens=128)
PREFILL = Load(streams=1, requests=3, prompt_tokens=512, output_tokens=1)
STREAMS = Load(streams=16, requests=16, prompt_tokens=64, output_tokens=128)


@dataclass
class Server:
    llmbench: Path
    url: str
    pid: int

    def is_ready(self):
        try:
            return OPENER.open(f"{self.url}/health", timeout=5).status == 200
        except OSError:
            return False

    def continue_greedily(self, prompt, tokens):
        body = json.dumps({"prompt": prompt, "max_tokens": tokens, "temperature": 0}).encode()
        request = urllib.request.Request(
            f"{self.url}/v1/completions", body, {"Content-Type": "application/json"}
        )
        return json.load(OPENER.open(request, timeout=60))["choices"][0]["text"]

    def tokens_per_s(self, load, seed):
        scenario = {
            "server": {"url": self.url},
            "api": {"kind": "openai-completions"},
            "workload": {
                "prompt_tokens": load.prompt_tokens,
                "output_tokens": load.output_tokens,
                "tokenizer": MODEL,
                "params": {"temperature": 0},
                "seed": seed,
            },
            "stages": [{"concurrency": load.streams, "requests": load.requests}],
            "watchdog": {"stall": "2m"},
        }
        with tempfile.TemporaryDirectory() as folder:
            file, out = Path(folder, "scenario.yaml"), Path(folder, "run")
            file.write_text(json.dumps(scenario))
            run = subprocess.run(
                [self.llmbench, "run", file, "--out", out], capture_output=True, text=True
            )
            # A client that shares busy cores sends late, which makes a run inconclusive.
            if run.returncode not in (0, 4):
                raise SystemExit(run.stdout + run.stderr)
            stage = json.loads((out / "report.json").read_text())["stages"][0]
        assert stage["output_tokens"] == load.requests * load.output_tokens, stage
        if load == DECODE:
            return 1000 / stage["tpot_ms"]["mean"]
        if load == PREFILL:
            return 1000 * load.prompt_tokens / stage["e2e_ms"]["mean"]
        return stage["output_tokens_per_s"]


@contextlib.contextmanager
def serving(llmbench, command, env=None):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*map(str, command), "--port", str(port)]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        try:
            server = Server(llmbench, f"http://127.0.0.1:{port}", process.pid)
            deadline = time.monotonic() + STARTUP_LIMIT_S
            while not server.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()
            process.wait()


def engine(llmbench, *flags):
    command = [llmbench, "serve", "--model", MODEL, "--device", "cpu", "--no-prefix-caching"]
    return serving(llmbench, [*command, *flags])


class LlamaCpp:
    """It gets whichever file and attention a trial finds fastest for each load."""

    def __init__(self, programs, files, threads, cpu_back_end=None):
        self.programs = programs
        self.threads = threads
        self.env = {**os.environ, "LD_PRELOAD": str(cpu_back_end)} if cpu_back_end else None
        settings = [("-m", file, "-fa", flash) for file in files for flash in "01"]
        # A step of the streams is as many rows as they are.
        trials = {
            DECODE: (0, 16),
            PREFILL: (PREFILL.prompt_tokens, 0),
            STREAMS: (STREAMS.streams, 0),
        }
        self.best = {
            load: max(settings, key=lambda setting: self._bench(setting, *tokens, repeats=2))
            for load, tokens in trials.items()
        }

    def tokens_per_s(self, load):
        """By llama-bench, which leaves out HTTP, tokenizing and sampling."""
        tokens = (0, load.output_tokens) if load == DECODE else (load.prompt_tokens, 0)
        return self._bench(self.best[load], *tokens, repeats=load.requests)

    def server(self, llmbench):
        context = STREAMS.streams * 256
        command = [self.programs / "llama-server", *self.best[STREAMS], "-t", self.threads]
        command += ["--parallel", STREAMS.streams, "--ctx-size", context]
        return serving(llmbench, [*command, "--no-cache-prompt", "--cache-ram", 0], self.env)

    def _bench(self, setting, prompt_tokens, output_tokens, repeats):
        command = [self.programs / "llama-bench", *setting, "-t", self.threads, "-o", "json"]
        command += ["-p", prompt_tokens, "-n", output_tokens, "-r", repeats]
        result = subprocess.run(
            list(map(str, command)), capture_output=True, check=True, env=self.env
        )
        return json.loads(result.stdout)[0]["avg_ts"]
