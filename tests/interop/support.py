import contextlib
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextlib.contextmanager
def serving(command):
    """Runs `llmbench serve --port 0`, and yields its URL."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            for line in server.stderr:
                log += line
                if url := re.search(r"at (http://\S+)", line):
                    yield url[1]
                    return
            raise RuntimeError(f"the server did not start:\n{log}")
        finally:
            server.terminate()
