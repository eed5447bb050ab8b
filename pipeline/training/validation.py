"""Validation by the whole cascade, scan to mask, as `corotree evaluate` scores it."""

from collections.abc import Collection
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.engines import PrepareBatch
from monai.inferers import Inferer
from torch import Tensor, nn

from corotree.networks.cascade import CascadeNetwork
from corotree.pipeline.cascade.inferer import CascadeInferer
from corotree.pipeline.cascade.stages import advance
from corotree.pipeline.distributed import gather
from corotree.pipeline.evaluation.metrics import dice, frame_dice
from corotree.pipeline.manifest import Case
from corotree.pipeline.training.cohort import Cohort, my_share
from corotree.transforms.errors import InputError
from corotree.transforms.volume.tissue import Tissue
from corotree.transforms.volume.volume import Volume

METRICS = ("val_dice", "val_frame_dice")
_MOST_LUMEN = 0.1  # of a tile. Coronaries fill under 0.03; tracing an untrained U-Net's output would take gigabytes


def _refuse_flood(_unet: nn.Module, _inputs: object, logits: Tensor) -> None:
    if (logits[..., ::3, ::3, ::3].float().softmax(1)[:, Tissue.LUMEN] > 0.5).float().mean() > _MOST_LUMEN:
        raise InputError("the U-Net sees lumen everywhere")


class ReadCase(PrepareBatch):
    """A `Case` to its scan and its label."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort

    def __call__(self, batchdata: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        try:
            return self.cohort.read(batchdata)
        except InputError as error:
            raise InputError(f"case {batchdata.case_id}: {error}. `corotree check` may find more") from None


class ValidationInferer(Inferer):
    """What the stages of `cascade` make of a scan, or None if they refuse it."""

    def __init__(self, cascade: CascadeInferer) -> None:
        self.cascade = cascade

    def __call__(self, inputs: Volume, network: CascadeNetwork, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        with network.unet.register_forward_hook(_refuse_flood):
            try:
                return advance({"image": inputs.to_image()}, self.cascade.stages(network))
            except InputError:
                return None


class ValidationScores:
    """Sets the evaluator's `METRICS` to means over all processes' cases, each once. A refused scan scores 0.

    It is also the evaluator's dataset: this process's share of `cases`.
    """

    def __init__(self, cases: list[Case]) -> None:
        self.cases, self.mine = cases, my_share(cases)
        self.by_case: dict[int, tuple[float, float]] = {}  # by place in `cases`

    def __len__(self) -> int:
        return len(self.mine)

    def __getitem__(self, index: int) -> Case:
        return self.mine[index]

    def attach(self, engine: Engine, _name: str = "") -> None:
        self.engine = engine
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: self.by_case.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._score)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._average)

    def keep_only(self, places: Collection[int]) -> None:
        self.mine = my_share([self.cases[place] for place in sorted(places)])
        self.engine.state.epoch_length = len(self.mine)

    def _score(self, engine: Any) -> None:
        found, label = engine.state.output["pred"], engine.state.output["label"]
        scores = 0.0, 0.0
        if found is not None:
            lumen = Volume.of(found["pred"])
            scores = dice(lumen, label), frame_dice(lumen, label, found["tree"])
        self.by_case[self.cases.index(engine.state.batch)] = scores
        engine.state.output = None  # a whole scan

    def _average(self, engine: Engine) -> None:
        self.by_case = dict(gather(list(self.by_case.items())))
        engine.state.metrics.update(zip(METRICS, np.mean(list(self.by_case.values()), 0).tolist(), strict=True))
