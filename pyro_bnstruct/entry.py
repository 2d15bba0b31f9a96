"""What every public call sets up, whatever the caller has told torch, and undoes at its end."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, wraps
from typing import Any, TypeVar

import torch

from .threads import own_threads

T = TypeVar("T", bound=Callable[..., Any])


def entry_point(entry: T) -> T:
    """Decorate a function, or a class's methods and properties, as a public call.

    Its tensors stay where `device=` puts them, even after `torch.set_default_device`, and it uses
    the cores as `threads.py` describes.
    """
    if not isinstance(entry, type):
        return _set_up(entry)
    for name, member in list(vars(entry).items()):
        if inspect.isfunction(member):
            setattr(entry, name, _set_up(member))
        elif isinstance(member, classmethod):
            setattr(entry, name, classmethod(_set_up(member.__func__)))
        elif isinstance(member, property) and member.fget:
            setattr(entry, name, member.getter(_set_up(member.fget)))
        elif isinstance(member, cached_property):
            member.func = _set_up(member.func)
    return entry


def _set_up(function: Callable[..., Any]) -> Any:
    @wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        # Inside a device block every torch call is slower, so it is entered only if need be.
        with own_threads(), nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):
            return function(*args, **kwargs)

    return wrapped
