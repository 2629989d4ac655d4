"""Tests against other people's software and a real model. Run them with `make test-interop`."""

import os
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


@pytest.fixture(scope="session")
def smollm():
    files = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
    return Path(snapshot_download(MODEL, allow_patterns=files))
