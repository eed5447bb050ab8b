"""The cascade's stages, which each add keys to one dictionary."""

import time
from collections.abc import Callable, Hashable
from typing import Any

Data = dict[Hashable, Any]
Stages = dict[str, Callable[[Data], Data]]


def advance(
    data: Data,
    stages: Stages,
    *,
    first: str | None = None,
    last: str | None = None,
    timed: Callable[[str, float], None] = lambda name, seconds: None,
) -> Data:
    """Run the stages from `first` to `last` on `data` in place, so that a refusal leaves what came before it."""
    names = list(stages)
    for name in names[names.index(first or names[0]) : names.index(last or names[-1]) + 1]:
        start = time.perf_counter()
        data |= stages[name](data)
        timed(name, time.perf_counter() - start)
    return data
