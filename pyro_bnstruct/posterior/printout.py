"""The layout of a printed posterior, as text and in a notebook."""

from __future__ import annotations

import html
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..infer.result import Result

NOTEBOOK_PICTURES: list[Callable[[Any], str]] = []
"""Functions that draw a posterior as HTML. `plots`, which is a later layer, adds its own."""

# So many links leave the verdict and the next steps on one screen.
_LINKS_SHOWN = 30


def next_steps(result: Result, question: str | None) -> list[str]:
    """Say what is worth doing with a posterior, the most urgent first."""
    steps = ["Do not rely on this run. `summary()` has its diagnostics."] * bool(result.doubts)
    steps += [f"The best of `questions()`: {question}"] * bool(question)
    return [*steps, "`check()` tells whether the model fits, and `effect` how much a cause does."]


@dataclass(frozen=True, eq=False)
class Printout:
    """Whether to trust a run, its links from the strongest down, what to do next, and the rest."""

    verdict: str
    links: pd.DataFrame
    steps: list[str]
    background: list[str]

    def _around_links(self) -> tuple[str, str]:
        title = "Strongest links:" if len(self.links) else "No link reaches 0.5."
        rest = self.links["presence"][_LINKS_SHOWN:]
        more = [
            f"`directions()` has {len(rest):,} more, with a presence of {rest.max():.2f} to "
            f"{rest.min():.2f}."
        ] * bool(len(rest))
        after = [*more, "", "Next:", *(f"- {step}" for step in self.steps), "", *self.background]
        return "\n".join([self.verdict, "", title]), "\n".join(after)

    def _table(self, form: Callable[..., str]) -> list[str]:
        shown = self.links.head(_LINKS_SHOWN)
        return [form(shown, index=False, float_format="{:.2f}".format)] * bool(len(shown))

    def as_text(self) -> str:
        before, after = self._around_links()
        return "\n".join([before, *self._table(pd.DataFrame.to_string), after])

    def as_html(self, picture: str) -> str:
        before, after = (
            f"<pre style='white-space: pre-wrap'>{html.escape(text)}</pre>"
            for text in self._around_links()
        )
        parts = "".join([before, picture, *self._table(pd.DataFrame.to_html), after])
        # The classes keep a notebook from typesetting what stands between dollar signs in names.
        return f"<div class='tex2jax_ignore mathjax_ignore'>{parts}</div>"
