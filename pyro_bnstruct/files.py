"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import functools
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# The superuser may write anywhere, so the permissions are also read.
_ANY_WRITER = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def written_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a new file that replaces `path` once the block has ended without an error."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    # Replacing a file needs no right to write to it, so a read-only one must be refused here.
    for kind, own in (("file", target), ("folder", target.parent)):
        if own.exists() and not (os.access(own, os.W_OK) and own.stat().st_mode & _ANY_WRITER):
            raise PermissionError(f"Cannot write {path}: the {kind} is read-only.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        # Until it has the old file's permissions, only its owner may read it.
        opener = functools.partial(os.open, mode=0o600 if target.exists() else 0o666)
        with open(partial, "xb", opener=opener) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
