"""Tensors go where `device=` says, whatever the caller made torch's default."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

import torch

T = TypeVar("T", bound=Callable[..., Any])


def own_devices(entry: T) -> T:
    """Decorate a function, or a class's methods and properties, to default to the CPU.

    The package's tensors then stay where it puts them, even after `torch.set_default_device`.
    """
    if not isinstance(entry, type):
        return _on_cpu(entry)
    for name, member in list(vars(entry).items()):
        if inspect.isfunction(member):
            setattr(entry, name, _on_cpu(member))
        elif isinstance(member, classmethod):
            setattr(entry, name, classmethod(_on_cpu(member.__func__)))
        elif isinstance(member, property) and member.fget:
            setattr(entry, name, member.getter(_on_cpu(member.fget)))
        elif isinstance(member, cached_property):
            member.func = _on_cpu(member.func)
    return entry


def _on_cpu(function: Callable[..., Any]) -> Any:
    @wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        # Inside such a block every torch call is slower, so it is entered only if need be.
        if torch.empty(0).is_cpu:
            return function(*args, **kwargs)
        with torch.device("cpu"):
            return function(*args, **kwargs)

    return wrapped
