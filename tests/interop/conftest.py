"""Tests against other people's software and a real model. Run them with `make test-interop`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from support import MODEL, ROOT


@pytest.fixture(scope="session")
def build_dir():
    return ROOT / os.environ.get("LLMBENCH_BUILD_DIR", "build")


@pytest.fixture(scope="session")
def llmbench(build_dir):
    return build_dir / "bin" / "llmbench"


@pytest.fixture(scope="session", params=["current", "oldest"])
def torch_python(request):
    """A Python that has PyTorch. LLMBENCH_OLDEST_PYTHON names another old one to try."""
    if request.param == "current":
        return Path(sys.executable)
    python = Path(
        os.environ.get("LLMBENCH_OLDEST_PYTHON", ROOT / ".cache/python-oldest/bin/python")
    )
    if not python.exists():
        pytest.skip(f"{python} is missing; `.ci/python-env oldest` makes it")
    return python


@pytest.fixture(scope="session")
def smollm():
    files = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
    return Path(snapshot_download(MODEL, allow_patterns=files))


@pytest.fixture
def tokenize(build_dir):
    def run(*arguments, requests=()):
        output = subprocess.check_output(
            [build_dir / "tests/text/tokenize", *arguments],
            input="".join(json.dumps(request) + "\n" for request in requests).encode(),
            timeout=120,
        )
        return [json.loads(line) for line in output.splitlines()]

    return run
