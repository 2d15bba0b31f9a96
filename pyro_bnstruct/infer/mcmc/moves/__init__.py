"""The moves. Each leaves every chain's heated target exactly invariant."""

from .base import Move
from .block import block
from .edge import edge
from .mbr import mbr
from .rev import rev

MOVES: dict[str, Move] = {"edge": edge, "rev": rev, "mbr": mbr, "block": block}
