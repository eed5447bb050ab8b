"""Tell whether a case's folder already holds the result that a run would write."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from monai.inferers import Inferer

from corotree.pipeline.outputs.folder import digest, read_result

Stamps = dict[str, str | None]


def bundle_stamp(root: Path, weights_sha256: str, inferer: Inferer) -> str:
    """Changes with the weights, the config, the settings that override it, and corotree's version."""
    config = root / "configs" / "inference.json"
    settings = {name: value for name, value in vars(inferer).items() if isinstance(value, str | int | float)}
    return digest(weights_sha256, config.is_file() and config.read_bytes(), settings, version("corotree"))


def choice_stamp(series: object, orientation: str | None) -> str | None:
    return None if series is None and orientation is None else digest(str(series), str(orientation).upper())


@dataclass(frozen=True)
class Previous:
    """What an earlier run left in a case's folder."""

    result: dict[str, Any]
    whole: bool

    @classmethod
    def of(cls, folder: Path) -> "Previous | None":
        if (result := read_result(folder)) is None:
            return None
        return cls(result, all((folder / str(name)).is_file() for name in result.get("files", ())))

    @property
    def stamps(self) -> Stamps:
        return self.result.get("stamps") or {}

    def stands(self, now: Stamps) -> bool:
        """Whether it is of the same input and bundle. What a user has corrected outlasts a change of bundle."""
        same = {name: stamp is not None and self.stamps.get(name) == stamp for name, stamp in now.items()}
        # A series that was chosen for this case alone holds for a run that names none.
        same_input = same.get("content") or (same["files"] and (same["choice"] or now["choice"] is None))
        return bool(same_input and (self.result.get("given") or (self.whole and same["bundle"])))
