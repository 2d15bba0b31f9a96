"""The table of a check, which prints its problems in full."""

from __future__ import annotations

import pandas as pd


class CheckTable(pd.DataFrame):
    """A DataFrame that cuts neither rows nor text short when it is shown."""

    @property
    def _constructor(self) -> type[CheckTable]:
        return CheckTable

    def __repr__(self) -> str:
        if "problem" not in self.columns or self.empty:
            return super().__repr__()
        plain = pd.DataFrame(self)
        # Lists of parents would push the figures off the screen.
        figures = plain.drop(columns=["problem", "parents"], errors="ignore").dropna(
            axis=1, how="all"
        )
        lines = [figures.to_string(na_rep="", float_format="{:.2f}".format)] * (not figures.empty)
        problems = [f"{name}: {text}" for name, text in plain["problem"].items() if text]
        return "\n".join([*lines, *(problems or ["No problem was found."])])

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None, "display.max_rows", None):
            return super()._repr_html_()
