"""Endless batches from a pool of simulated examples, which worker processes keep turning over."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from monai.data import Dataset
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from corotree.pipeline.outputs.atomic import staged
from corotree.pipeline.simulation.chest import Chest, draw_chest
from corotree.pipeline.simulation.sites import ANY_SCANNER, COARSE_SCANNER, HARD_SCANNER, ORDINARY_SITES, Site
from corotree.pipeline.simulation.traits import ORDINARY, Traits
from corotree.transforms.errors import InputError

Example = dict[str, Tensor]
_SCENES_PER_CHEST = 8
_UNUSUAL_SHARE = 0.6  # of chests have drawn traits
_TRAINING = 1  # a last word of seed, which no manifest case has: training never meets a manifest's chest


def any_scanner(rng: np.random.Generator) -> Site:
    """Often that of an ordinary site, since most real scanners lie far from the extremes."""
    sites = (*ORDINARY_SITES.values(), ANY_SCANNER, HARD_SCANNER, COARSE_SCANNER)
    return sites[rng.choice(len(sites), p=(0.06, 0.06, 0.16, 0.1, 0.24, 0.3, 0.08))]


def stacked(examples: Sequence[Example]) -> Example:
    return {key: torch.stack([example[key] for example in examples]) for key in examples[0]}


class Source(Protocol):
    def examples(self, rng: np.random.Generator, chest: Chest) -> list[Example]:
        """What one scene of `chest` has to teach, as tensors of fixed shapes. This runs in a worker, on the CPU."""

    def batch(self, rng: np.random.Generator, pool: Sequence[Example], size: int) -> Example:
        """A fresh view of `size` examples, on their device."""


@dataclass
class SimulatedBatches(IterableDataset):
    """Training begins once `first_chests` are drawn; the pool then holds the newest `pool` examples of `chests`.

    Runs with as many `chests` as `first_chests` see the same batches. With a `cache` folder they draw them only once.
    """

    source: Source
    batch_size: int
    device: torch.device | str
    workers: int
    pool: int
    seed: int = 0
    chests: int = 100_000
    first_chests: int = 16
    cache: str | None = None

    def _draw(self, number: int) -> Example:
        path = Path(self.cache, f"{self.seed}-{number}.pt") if self.cache else None
        if path and path.exists():
            return torch.load(path, weights_only=True)
        rng = np.random.default_rng([self.seed, number, _TRAINING])
        traits = Traits.draw(rng) if rng.random() < _UNUSUAL_SHARE else ORDINARY
        chest = draw_chest(rng, rng.uniform(*ANY_SCANNER.burden), traits)
        examples = [example for _ in range(_SCENES_PER_CHEST) for example in self.source.examples(rng, chest)]
        drawn = stacked(examples) if examples else {}
        if path:
            with staged(path.parent) as scratch:
                torch.save(drawn, scratch / path.name)
        return drawn

    def _chests(self) -> Iterator[list[Example]]:
        numbers = Dataset(range(self.chests), self._draw)
        for drawn in DataLoader(numbers, batch_size=None, num_workers=self.workers):
            columns = (values.to(self.device, copy=True) for values in drawn.values())  # a copy frees shared memory
            yield [dict(zip(drawn, row, strict=True)) for row in zip(*columns, strict=True)]

    def __iter__(self) -> Iterator[Example]:
        rng, chests = np.random.default_rng(self.seed), self._chests()
        pool = deque((example for _ in range(self.first_chests) for example in next(chests)), self.pool)
        if not pool:
            raise InputError(f"{self.first_chests} chests in a row showed no vessel; is the U-Net trained?")
        with ThreadPoolExecutor(1) as receiver:
            arriving = receiver.submit(next, chests, None)
            while True:
                yield self.source.batch(rng, pool, self.batch_size)
                if arriving.done() and (examples := arriving.result()) is not None:
                    pool.extend(examples)
                    arriving = receiver.submit(next, chests, None)
