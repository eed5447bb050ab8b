"""Write files so that an interruption leaves none that looks finished."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged(folder: Path, *, last: str | None = None) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only once all are written.

    The file named `last` vouches for the rest: its old copy goes before any moves, and the new one arrives after all.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        yield Path(scratch)
        if last:
            (folder / last).unlink(missing_ok=True)
        for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == last):
            path.replace(folder / path.name)
