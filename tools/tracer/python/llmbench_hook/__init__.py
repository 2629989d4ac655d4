"""Records torch.distributed calls and Python exceptions in llmbench's trace.

It lives in other people's programs. Whatever goes wrong in it stops the recording, with one
warning, and the program runs on.
"""

from __future__ import annotations

from types import ModuleType

from . import calls, frames, groups, trace


@trace.guarded
def on_import(module: ModuleType) -> None:
    """Called by sitecustomize just after one of the modules that it watches has run."""
    if module.__name__ == "torch.distributed.distributed_c10d":
        groups.install(module)
    elif module.__name__ == "torch._dynamo.eval_frame":
        frames.hide_from_compiler(module.skip_code)
    else:
        trace.imported_torch()
        if hasattr(module, "distributed") and module.distributed.is_available():
            calls.install(module)
