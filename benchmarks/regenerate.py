"""Run the benchmarks again, and rewrite their tables in docs/benchmarks.md.

In that page, a comment such as `<!-- trials.py -->` gives a command, and what follows it up to
`<!-- end -->` is that command's tables. Name some scripts with `--only` to leave the rest alone.
The words PEERS and GIBBY in a command stand for the paths that `--peers` and `--gibby` give.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import TABLES_FILE, arguments

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs/benchmarks.md"
BLOCK = re.compile(r"<!-- (\w+\.py[^\n]*?) -->\n.*?<!-- end -->", re.DOTALL)


def tables(command, args):
    paths = {"PEERS": args.peers, "GIBBY": args.gibby}
    script, *options = (paths.get(word, word) for word in shlex.split(command))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tables.md")
        run = [sys.executable, HERE / script, "--shared", args.shared, *options]
        subprocess.run(run, env=os.environ | {TABLES_FILE: str(path)}, check=True)
        return path.read_text(encoding="utf-8")


def rewrite(page, command, text):
    block = f"<!-- {command} -->\n\n{text}<!-- end -->"
    old = page.read_text(encoding="utf-8")
    page.write_text(BLOCK.sub(lambda b: block if b[1] == command else b[0], old), encoding="utf-8")


if __name__ == "__main__":
    args = arguments(__doc__, only=[""], peers=sys.executable, gibby="gibby")
    for command in BLOCK.findall(PAGE.read_text(encoding="utf-8")):
        if command.startswith(tuple(args.only)):
            rewrite(PAGE, command, tables(command, args))
