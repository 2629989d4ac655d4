"""Records process groups as they are made and destroyed, under keys on which their ranks agree."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import weakref
from collections import Counter
from typing import Any, Callable, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from . import exceptions, sites, trace


class Group(NamedTuple):
    handle: int | None  # in the trace
    backend: str


class Creation(NamedTuple):
    key: tuple[int | None, str]
    handle: int | None
    call: int | None


_c10d: Any = None
_known: dict[int, Group] = {}  # by the id of a live ProcessGroup
_unmatched: dict[tuple[int, int], int | None] = {}  # by size and rank
# By parent and key, since the same ranks may form any number of groups.
_made: Counter[tuple[int | None, str]] = Counter()
_initializing = False

# Called with the class of each new group, which may be the program's own.
on_new_class: Callable[[type], None] | None = None


def _registry(name: str) -> Any:
    """One of PyTorch's tables of groups, which moved into an object in 2.0."""
    return getattr(_c10d._world, name) if hasattr(_c10d, "_world") else getattr(_c10d, "_" + name)


def find(group: Any) -> Group:
    return _known.get(id(group)) or _adopt(group)


def _bind(group: Any, handle: int | None) -> Group:
    if on_new_class is not None:
        on_new_class(type(group))
    exceptions.watch()
    backend = _registry("pg_map").get(group, ("",))[0]
    weakref.finalize(group, _known.pop, id(group), None)
    _known[id(group)] = Group(handle, str(backend))
    return _known[id(group)]


def _world() -> int | None:
    world = _known.get(id(_c10d.GroupMember.WORLD))
    return world.handle if world else None


def _adopt(group: Any) -> Group:
    """A group that was made in some other way, as by split_group or by calling its class."""
    size, rank = group.size(), group.rank()
    ranks = _registry("pg_group_ranks").get(group)
    if ranks and _world():
        key = f"{_registry('pg_names').get(group)} {list(ranks)}"
        return _bind(group, trace.define_group(key, size, rank, _world(), list(ranks)))
    if (size, rank) not in _unmatched:
        _unmatched[size, rank] = trace.define_group(None, size, rank)
    return _bind(group, _unmatched[size, rank])


def _record(handle: int | None, op: int, size: int = 0, rank: int = -1) -> int | None:
    site = sites.identify(sys._getframe())
    call: int | None = trace.enter(
        handle, op, trace.ABSENT, trace.ABSENT, rank, size, site, False, False
    )
    return call


def _begin(op: int, key: str, size: int, rank: int, ranks: list[int]) -> Creation:
    parent = _world() if ranks else None
    handle = trace.define_group(f"{key} {_made[parent, key]}", size, rank, parent, ranks)
    exceptions.watch()
    return Creation((parent, key), handle, _record(handle, op, size, rank))


@trace.guarded
def _end(creation: Creation | None, group: Any) -> None:
    if creation is None:
        return
    trace.advance(creation.call, trace.FAILED if group is None else trace.FINISHED)
    if group is not None:
        _made[creation.key] += 1
        _bind(group, creation.handle)


def _named(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    return {**dict(zip(inspect.signature(function).parameters, args)), **kwargs}


def _meeting_place(arguments: dict[str, Any]) -> str:
    """The port or file, but not the host, which ranks may know by different names."""
    store = arguments.get("store")
    if store is not None:
        return str(getattr(store, "port", getattr(store, "path", "")))
    url = urlsplit(arguments.get("init_method") or "env://")
    return os.environ.get("MASTER_PORT", "") if url.scheme == "env" else str(url.port or url.path)


@trace.guarded
def _begin_world(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Creation | None:
    """None if the rank is not known yet, as with MPI, or if PyTorch will refuse the arguments."""
    arguments = _named(function, args, kwargs)
    try:
        query = dict(parse_qsl(urlsplit(arguments.get("init_method") or "").query))
        size, rank = (
            int(arguments[name])
            if arguments.get(name, -1) >= 0
            else int(query.get(name) or os.environ[name.upper()])
            for name in ("world_size", "rank")
        )
        key = f"{_meeting_place(arguments)} {os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    if not 0 <= rank < size or arguments.get("backend") == "mpi" or _c10d.is_initialized():
        return None
    return _begin(trace.INIT_PROCESS_GROUP, key, size, rank, [])


@trace.guarded
def _begin_world_late() -> Creation:
    return _begin(trace.INIT_PROCESS_GROUP, "", _c10d.get_world_size(), _c10d.get_rank(), [])


@trace.guarded
def _begin_group(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Creation | None:
    arguments = _named(function, args, kwargs)
    size, rank, ranks = list(arguments.values())[:3]
    if rank is None or not 0 <= rank < size:
        return None  # not a member
    # One with no list of ranks is a world of its own, as between a trainer and a server.
    members = [int(each) for each in ranks]
    key = str(members) if members else f"{arguments.get('group_name')} {size}"
    return _begin(trace.NEW_GROUP, key, size, rank, members)


@trace.guarded
def _begin_release(op: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int | None]:
    group = args[0] if args else kwargs.get("group")
    ends_all = group is None or group is _c10d.GroupMember.WORLD
    ended = [_known.get(id(each)) for each in (list(_registry("pg_map")) if ends_all else [group])]
    return [_record(each.handle, op) for each in reversed(ended) if each]


def _wrap_init(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def init_process_group(*args: Any, **kwargs: Any) -> Any:
        global _initializing
        creation = _begin_world(original, args, kwargs)
        _initializing = True
        try:
            result = original(*args, **kwargs)
        except BaseException:
            _end(creation, None)
            raise
        finally:
            _initializing = False
        _end(creation or _begin_world_late(), _c10d.GroupMember.WORLD)
        return result

    return init_process_group


def _wrap_helper(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def new_process_group(*args: Any, **kwargs: Any) -> Any:
        creation = None if _initializing else _begin_group(original, args, kwargs)
        try:
            result = original(*args, **kwargs)
        except BaseException:
            _end(creation, None)
            raise
        _end(creation, result[0] if isinstance(result, tuple) else result)
        return result

    return new_process_group


def _wrap_release(original: Callable[..., Any], op: int) -> Callable[..., Any]:
    @functools.wraps(original)
    def release(*args: Any, **kwargs: Any) -> Any:
        calls = _begin_release(op, args, kwargs) or []
        stage = trace.FAILED
        try:
            result = original(*args, **kwargs)
            stage = trace.FINISHED
            return result
        finally:
            for call in calls:
                trace.advance(call, stage)

    return release


def _forget_trace() -> None:
    _known.clear()
    _unmatched.clear()
    _made.clear()


def install(c10d: Any) -> None:
    """Must run before other modules import these functions by name."""
    global _c10d
    _c10d = c10d
    c10d.init_process_group = _wrap_init(c10d.init_process_group)
    c10d._new_process_group_helper = _wrap_helper(c10d._new_process_group_helper)
    c10d.destroy_process_group = _wrap_release(c10d.destroy_process_group, trace.COMM_DESTROY)
    if hasattr(c10d, "_abort_process_group"):
        c10d._abort_process_group = _wrap_release(c10d._abort_process_group, trace.COMM_ABORT)
    os.register_at_fork(after_in_child=_forget_trace)
