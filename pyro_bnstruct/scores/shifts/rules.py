"""What users can say about shifts."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from ...checks import listing, name_list, node_index
from ...data.dataset import Dataset
from ...graph.paths import paths

Shifts = Literal["auto"] | bool | Mapping[Hashable, Iterable[str] | str]

# With missing cells, a shift is held fixed if its probability exceeds this. It is low because a
# needless shift costs only a little evidence, whereas a missed one invents links.
_HELD_FROM = 0.1


@dataclass(frozen=True)
class ShiftRules:
    """The user's statements about shifts, and the result of any earlier search for them.

    Attributes:
        search: whether to search for shifts beyond the known ones.
        known: the variables that each condition is known to shift.
        baseline: the baseline condition, if the user named it.
        held: the probabilities of shifts, by condition and variable. With missing cells they are
            found before sampling, and then held fixed.
        followed: the (condition, variable) pairs in which that search found that a variable still
            depends on its parents, although it was declared as set.
    """

    search: bool = False
    known: Mapping[Hashable, tuple[str, ...]] = field(default_factory=dict)
    baseline: Hashable | None = None
    held: Mapping[Hashable, Mapping[str, float]] | None = None
    followed: tuple[tuple[Hashable, str], ...] = ()

    @classmethod
    def checked(
        cls, data: Dataset, shifts: Shifts | ShiftRules, baseline: Hashable | None
    ) -> ShiftRules:
        if isinstance(shifts, ShiftRules):
            return shifts
        if not (
            isinstance(shifts, bool | Mapping) or (isinstance(shifts, str) and shifts == "auto")
        ):
            raise ValueError(
                f"shifts is 'auto', False or a dict of condition: variables, not {shifts!r}."
            )
        if baseline is not None:
            data.conditions.index(baseline, "baseline")
        if not isinstance(shifts, Mapping):
            return cls(bool(shifts), {}, baseline).identified_in(data)
        return cls(False, {}, baseline).knowing(data, shifts)

    def identified_in(self, data: Dataset) -> ShiftRules:
        """Return these rules, after checking that no shift is confounded with a batch.

        Each searched condition must share a batch with the baseline, directly or through other
        conditions. Otherwise adjusting for the batches would erase its shifts.
        """
        if not (self.search and data.named.names):
            return self
        conditions, baseline = data.conditions, self.baseline_of(data)
        searched = ~conditions.set_rows.any(1)
        searched &= searched.new_tensor([not self.known.get(own) for own in conditions.labels])
        for column in data.covariates:
            batch, codes = data.variables[column], data.values[:, column]
            if batch.labelled:
                meets = codes.new_zeros(len(conditions), len(batch.states))
                meets[conditions.codes, codes.long()] = 1
                apart = searched & ~paths(meets @ meets.T > 0)[baseline]
                if labels := [conditions.labels[c] for c in apart.nonzero()[:, 0].tolist()]:
                    raise ValueError(
                        f"{batch.name!r} is nested in the conditions: no level of it holds both "
                        f"{listing(labels[:1])} and the baseline {conditions.labels[baseline]!r}, "
                        "so adjusting for it would erase every shift. Average the rows of each "
                        f"level and learn without {batch.name!r}; or pass shifts=False, to learn "
                        "only the graph."
                    )
        return self

    def knowing(self, data: Dataset, shifts: Mapping[Hashable, Iterable[str] | str]) -> ShiftRules:
        """Check these known shifts, and give rules that include them."""
        conditions, known = data.conditions, dict(self.known)
        for label, names in shifts.items():
            place = conditions.index(label, "shifts")
            for name in name_list(names):
                if not conditions.free_rows[place, node_index(data.nodes, name, "shifts")]:
                    raise ValueError(
                        f"shifts says that {name!r} keeps its parents in the condition {label!r}, "
                        "but targets says that it was set there. Drop one of the two."
                    )
                if label == self.baseline:
                    raise ValueError(
                        f"shifts says that {label!r} shifts {name!r}, but it is the baseline, from "
                        "which shifts are measured. Name another baseline."
                    )
            known[label] = tuple(dict.fromkeys([*known.get(label, ()), *name_list(names)]))
        return replace(self, known=known)

    def settled(self) -> ShiftRules:
        """Give rules without a search, in which the held shifts count as known."""
        known = {label: list(names) for label, names in self.known.items()}
        for label, chances in (self.held or {}).items():
            known.setdefault(label, []).extend(n for n, p in chances.items() if p > _HELD_FROM)
        for label, name in self.followed:
            known.setdefault(label, []).append(name)
        return replace(
            self, search=False, known={label: tuple(own) for label, own in known.items()}
        )

    def held_probs(self, data: Dataset) -> np.ndarray:
        """Give the held and known shifts' probabilities, with the shape [conditions, nodes]."""
        labels = data.conditions.labels
        probs = np.zeros((len(labels), len(data.nodes)))
        known = {label: dict.fromkeys(names, 1.0) for label, names in self.known.items()}
        for label, own in [*(self.held or {}).items(), *known.items()]:
            probs[labels.index(label), list(map(data.nodes.index, own))] = list(own.values())
        return probs

    def apply_to(self, data: Dataset) -> bool:
        """Say whether any variable may shift in these rows."""
        return (self.search or any(self.known.values())) and len(data.conditions) > 1

    def baseline_of(self, data: Dataset) -> int:
        """Find the position of the baseline condition.

        Unless the user named one, it is the largest condition, preferring first those without known
        shifts and then those without targets.
        """
        conditions = data.conditions
        if self.baseline in conditions.labels:
            return conditions.labels.index(self.baseline)
        targets, sizes = conditions.set_rows.any(1).tolist(), conditions.sizes.tolist()
        known = [bool(self.known.get(label)) for label in conditions.labels]
        return min(range(len(sizes)), key=lambda c: (known[c], targets[c], -sizes[c]))
