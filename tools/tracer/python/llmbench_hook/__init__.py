"""Records torch.distributed calls and Python exceptions in llmbench's trace.

It lives in other people's programs. Whatever goes wrong in it stops the recording, with one
warning, and the program runs on.
"""

from __future__ import annotations

import sys
from types import ModuleType

from . import calls, frames, groups, kernels, trace


@trace.guarded
def on_import(module: ModuleType) -> None:
    """Called by sitecustomize just after one of the modules that it watches has run."""
    if module.__name__ == "torch":
        trace.imported_torch()
    elif module.__name__ == "torch.distributed.distributed_c10d":
        groups.install(module)
    elif module.__name__ == "torch.distributed" and module.is_available():
        calls.install(sys.modules["torch"])
        kernels.install(module)
    elif module.__name__ == "torch.distributed._functional_collectives":
        kernels.register_on_first_use()
    elif module.__name__ == "torch._dynamo.eval_frame":
        frames.hide_from_compiler(module.skip_code)
