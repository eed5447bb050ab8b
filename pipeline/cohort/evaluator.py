"""Segment a cohort: one model, two cases at a time, and no case able to stop the rest."""

import errno
import gc
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from monai.data import Dataset
from monai.inferers import Inferer
from torch import nn

from corotree.pipeline.cascade.inferer import weights_sha256
from corotree.pipeline.cohort.lanes import two_at_a_time
from corotree.pipeline.cohort.resume import Previous, Stamps, bundle_stamp, choice_stamp
from corotree.pipeline.cohort.summary import Outcome, tally, write_summary
from corotree.pipeline.distributed import gather, join, rank, shard, world_size
from corotree.pipeline.outputs.atomic import check_writable
from corotree.pipeline.outputs.folder import SUMMARY, content_stamp, files_stamp, read_result, set_aside
from corotree.transforms.errors import InputError

logger = logging.getLogger(__name__)
Case = dict[str, str]
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)  # every later case would fail too


@dataclass
class _Job:
    case: Case
    stamps: Stamps
    data: dict[str, Any] = field(default_factory=dict)
    outcome: Outcome | None = None  # once there is nothing left to do
    read_seconds: float = 0.0


class CohortEvaluator:
    """Runs a bundle's parts over a `dataset` of cases, each with an `image` path and a `case_id`.

    `postprocessing` is to write each result into `output_dir/CASE_ID/`. Under torchrun, each process takes a share.
    Two threads call the parts, each for its own case.
    """

    def __init__(
        self,
        dataset: Dataset,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[dict[Any, Any]], Any],
        output_dir: str | Path,
        bundle_root: str | Path,
        *,
        series: str | None = None,
        orientation: str | None = None,
    ) -> None:
        self.dataset, self.network, self.inferer, self.postprocessing = dataset, network, inferer, postprocessing
        self.output, self.bundle_root = Path(str(output_dir)), Path(str(bundle_root))
        self.series, self.orientation = series, orientation

    def run(self) -> list[Outcome]:
        """The outcome of every case, which `summary.csv` lists too."""
        check_writable(self.output)
        join()
        if rank() == 0:
            (self.output / SUMMARY).unlink(missing_ok=True)  # it would describe results that are about to change
        cases, finished = shard(self.dataset.data), count(1)
        outcomes = [Outcome.of(case, "pending") for case in cases]
        bundle = bundle_stamp(self.bundle_root, weights_sha256(self.network.eval()), self.inferer)

        def finish(number: int) -> None:
            job = self._read(cases[number], bundle)
            outcomes[number] = outcome = job.outcome or self._segment(job)
            job.data.clear()
            if not outcome.reused:
                gc.collect(1)  # a cycle can hold a whole scan, and the command collects seldom
            detail = f": {outcome.reason}" if not outcome.done else " (from an earlier run)" * outcome.reused
            logger.info("[%d/%d] %s %s%s", next(finished), len(cases), outcome.case_id, outcome.status, detail)

        try:
            two_at_a_time(finish, len(cases))
        except BaseException:
            if world_size() == 1:
                with suppress(OSError):
                    write_summary(outcomes, self.output)
            raise
        outcomes = gather(outcomes)
        if rank() == 0:
            write_summary(outcomes, self.output)
        return outcomes

    def _read(self, case: Case, bundle: str) -> _Job:
        start, previous = time.perf_counter(), Previous.of(self.output / case["case_id"])
        given: dict[str, Any] = {"series": self.series, "orientation": self.orientation, **case}
        choice = choice_stamp(given["series"], given["orientation"])
        job = _Job(case, {"bundle": bundle, "choice": choice, "files": files_stamp(Path(case["image"]))})
        try:
            if not (previous and previous.stands(job.stamps)):
                # Called directly, since a dataset wraps each error in another.
                read: Any = self.dataset.transform
                job.data = given
                for transform in read.flatten().transforms:
                    job.data = transform(job.data)
                job.stamps["content"] = content_stamp(job.data["image"])
            if previous and previous.stands(job.stamps):
                job.outcome = Outcome.of_result(case, previous.result, reused=True)
        except Exception as error:
            job.outcome = self._unfinished(job, error)
        job.read_seconds = time.perf_counter() - start
        return job

    def _segment(self, job: _Job) -> Outcome:
        try:
            batch = self.inferer(job.data["image"][None], self.network)
            pred, found = batch[0], batch.segmentation
            vars(pred)["segmentation"] = replace(found, seconds={"read": job.read_seconds, **found.seconds})
            self.postprocessing({**job.data, "pred": pred, "stamps": job.stamps})
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                raise
            return self._unfinished(job, error)
        result = read_result(self.output / job.case["case_id"])
        if result and result.get("stamps") == job.stamps:
            return Outcome.of_result(job.case, result)
        status = "flagged" if found.flags else "ok"  # another postprocessing writes what it likes
        return Outcome.of(job.case, status, " ".join(found.warnings))

    def _unfinished(self, job: _Job, error: Exception) -> Outcome:
        case, folder, refused = job.case, self.output / job.case["case_id"], isinstance(error, InputError)
        reason = str(error) if refused else f"{type(error).__name__}: {error}"
        reason = " | ".join(
            line.strip() for line in reason.removeprefix(f"cannot read {Path(case['image'])}: ").splitlines()
        )
        if not refused:
            logger.debug("%s failed", case["case_id"], exc_info=error)
        # A scan that is out of reach, as on a drive that is not mounted, or a mistyped series, outdates nothing.
        previous, files = Previous.of(folder), job.stamps["files"]
        if previous and ("content" in job.stamps or files not in (None, previous.stamps.get("files"))):
            with suppress(OSError):
                set_aside(folder)
        reason += ". Its folder holds an earlier result" * bool(read_result(folder))
        return Outcome.of(case, "refused" if refused else "failed", reason)


def report(outcomes: list[Outcome], output_dir: str | Path) -> int:
    """Print the tally, and return the exit code. Only the first process does: torchrun stops all once one fails."""
    if rank() > 0:
        return 0
    print(f"{tally(outcomes)}. See {Path(str(output_dir), SUMMARY)}")
    return int(not all(outcome.done for outcome in outcomes))
