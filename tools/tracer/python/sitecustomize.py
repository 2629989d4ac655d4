"""Starts llmbench's PyTorch hook when torch is imported, and runs the user's own sitecustomize.

Every Python under llmbench runs this file, so it imports nothing that is not loaded already.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))


def tell_hook(module: "ModuleType") -> None:
    try:
        if "llmbench_hook" not in sys.modules:
            from importlib.machinery import PathFinder
            from importlib.util import module_from_spec

            spec: Any = PathFinder.find_spec("llmbench_hook", [FOLDER])
            sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])
        sys.modules["llmbench_hook"].on_import(module)
    except Exception as error:
        TorchWatcher.awaited.clear()
        print(f"llmbench tracer: the PyTorch hook cannot start: {error!r}", file=sys.stderr)


class TellingLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: "Any") -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        if module.__name__ in TorchWatcher.awaited:
            TorchWatcher.awaited.remove(module.__name__)
            tell_hook(module)


class TorchWatcher:
    awaited = {
        "torch",
        "torch._dynamo.eval_frame",
        "torch.distributed",
        "torch.distributed._functional_collectives",
        "torch.distributed.distributed_c10d",
    }

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in self.awaited:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = (
                finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            )
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = TellingLoader(spec.loader)
                return spec  # type: ignore[no-any-return]
        return None


sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
# Another installation of llmbench may be on the path too.
if not any(type(finder).__name__ == "TorchWatcher" for finder in sys.meta_path):
    sys.meta_path.insert(0, TorchWatcher())

# If the user has none, this fails in just the way that Python expects and ignores.
del sys.modules[__name__]
__import__("sitecustomize")
