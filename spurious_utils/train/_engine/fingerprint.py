"""A short text that changes when an object does, and is the same in every process.

Data and weights are hashed with it. So was code, in checkpoints of version 1: keep it as it is.
"""

import dis
import hashlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np
import torch
from torch import Tensor, nn

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, torch.dtype)
_CONTAINERS = (tuple, list, dict, set, np.ndarray, Tensor)
_FOLLOWED_GLOBALS = (*_PLAIN, *_CONTAINERS, np.generic, FunctionType, nn.Module)
# A module's tensors are hashed apart from its settings, and its mode is set by the loop.
_MODULE_BOOKKEEPING = set(vars(nn.Module())) - {"_modules"} | {"feature_names_in_"}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_LIBRARIES = ("torch", "torchvision", "numpy", "pandas", "spurious_utils", "builtins")


def digest(value: object) -> str:
    """Hash arrays, containers, functions and the attributes of other objects, to any depth.

    A function counts with its code, defaults and closure, and the global constants, arrays,
    functions and networks that it reads. A library's function counts by its name.
    """
    hasher = hashlib.sha256()
    for piece in _pieces(value, ()):
        data = memoryview(piece.encode(errors="replace") if isinstance(piece, str) else piece)
        hasher.update(data.nbytes.to_bytes(8))
        hasher.update(data)
    return hasher.hexdigest()[:32]


def _pieces(value: object, parents: tuple[int, ...]) -> Iterator[str | bytes | memoryview]:
    if isinstance(value, np.generic | os.PathLike):
        value = value.item() if isinstance(value, np.generic) else os.fspath(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, Tensor):
        yield f"{value.dtype}{tuple(value.shape)}"
        # A tensor of one number or none is contiguous with any stride.
        flat = value.detach().cpu().contiguous().as_strided([value.numel()], [1])
        yield flat.view(torch.uint8).numpy().data
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield f"{value.dtype}{value.shape}"
        yield value.tobytes()
    elif id(value) in parents:
        yield "cycle"
    else:
        contents = _contents(value)
        yield f"{type(value).__qualname__}[{len(contents)}]"
        for part in contents:
            yield from _pieces(part, (*parents, id(value)))


def _contents(value: object) -> Sequence[object]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, type | ModuleType):
        return [value.__name__]
    if isinstance(value, logging.Logger):
        return [value.name]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, MethodType):
        return [value.__func__, _with_weights(value.__self__)]
    if isinstance(value, partial):
        return [value.func, *map(_with_weights, value.args), value.keywords]
    if isinstance(value, FunctionType) and not _in_library(value):
        read = [cell.cell_contents for cell in value.__closure__ or ()]
        named = (value.__globals__.get(name) for name in _global_names(value.__code__))
        read += [item for item in named if isinstance(item, _FOLLOWED_GLOBALS)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *map(_with_weights, read)]
    if callable(value) and hasattr(value, "__name__"):
        return [value.__name__]
    if hasattr(value, "tolist") or hasattr(value, "to_numpy"):
        return np.asarray(value, dtype=object).ravel().tolist()
    if not hasattr(value, "__dict__"):
        text = repr(value)
        return [] if " at 0x" in text else [text]
    settings = sorted(item for item in vars(value).items() if item[0] not in _MODULE_BOOKKEEPING)
    # A reader's own class may be edited between two runs, and keep its name.
    own_classes = [kind for kind in type(value).__mro__ if not _in_library(kind)]
    code = [
        (name, member)
        for kind in own_classes
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType)
    ]
    hooks = [hook for kind in _HOOKS for hook in vars(value).get(kind, {}).values()]
    return [settings, code, *hooks]


def _with_weights(value: object) -> object:
    return [value, value.state_dict()] if isinstance(value, nn.Module) else value


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _in_library(value: object) -> bool:
    return (value.__module__ or "").partition(".")[0] in _LIBRARIES
