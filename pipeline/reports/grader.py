"""Grade reports from Python."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import corotree.bundles
from corotree.transforms.errors import InputError
from corotree.transforms.lesions import MAIN_VESSELS, VESSELS, Lesion, gensini, severity, vessel_points
from corotree.transforms.text.entities import EntityFinder
from corotree.transforms.text.findings import Finding, find_findings
from corotree.transforms.text.nearest import read_by_nearest
from corotree.transforms.text.rules import read_by_rules
from corotree.transforms.text.status import REVIEWED
from corotree.transforms.text.tokens import Relation, Token

SHIPPED_BUNDLE = Path(corotree.bundles.__file__).with_name("report_severity")
READERS = ("rules", "network", "nearest")
LONGEST_REPORT = 1_000_000  # characters; a long real report has 10,000
_BATCH = 256  # for a network. Rules gain nothing by it, and so many live tokens set off full garbage collections

Reader = Callable[[Sequence[list[Token]]], list[list[Relation]]]


@dataclass(frozen=True)
class Grade:
    """What one report earns. With a `reason`, it has no score. `vessels` are those that count."""

    text: str
    findings: tuple[Finding, ...] = ()
    reason: str | None = None
    vessels: Sequence[str] = VESSELS

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        return tuple(lesion for finding in self.findings if (lesion := finding.lesion))

    @property
    def points(self) -> dict[str, int]:
        return vessel_points(self.lesions, self.vessels)

    @property
    def score(self) -> int | None:
        return None if self.reason else sum(self.points.values())

    @property
    def severity(self) -> str | None:
        return None if (score := self.score) is None else severity(score)

    @property
    def gensini(self) -> float | None:
        return None if self.reason else gensini(self.lesions)

    @property
    def review(self) -> tuple[str, ...]:
        """Why a person should read this report."""
        flagged = (finding for finding in self.findings if finding.status in REVIEWED)
        reasons = dict.fromkeys(f"{REVIEWED[finding.status]}: {self.quote(finding)}" for finding in flagged)
        return (*reasons, *["characters that an earlier conversion destroyed"] * ("\ufffd" in self.text))

    def quote(self, finding: Finding) -> str:
        return " ".join(" ".join(self.text[words.start : words.stop] for words in finding.evidence).split())

    def as_dict(self) -> dict[str, Any]:
        findings = [
            vars(finding)
            | {"evidence": [vars(words) | {"text": self.text[words.start : words.stop]} for words in finding.evidence]}
            for finding in self.findings
        ]
        names = ("points", "score", "severity", "gensini", "reason", "review")
        return {name: getattr(self, name) for name in names} | {"findings": findings}


def grade_relations(
    text: str, tokens: list[Token], relations: list[Relation], vessels: Sequence[str] = VESSELS
) -> Grade:
    findings, assessed = find_findings(tokens, relations)
    if assessed:
        return Grade(text, tuple(findings), None, vessels)
    if len(text) > LONGEST_REPORT:
        return Grade(text, reason=f"the text is over the limit of {LONGEST_REPORT:,} characters")
    reason = "no finding in a named coronary artery" if findings else "no coronary finding" if tokens else "no text"
    return Grade(text, tuple(findings), reason, vessels)


class Grader:
    """Grades report texts, in Chinese or English.

    `reader` finds the relations: one of READERS, or your own. The default is the one that `bundle` names.
    `lexicon` is a site's additions; a bundle brings those that it was trained with.
    """

    def __init__(
        self,
        bundle: str | Path | None = None,
        *,
        reader: str | Reader | None = None,
        lexicon: str | Path | None = None,
        main_vessels_only: bool = False,
    ) -> None:
        self.vessels = MAIN_VESSELS if main_vessels_only else VESSELS
        self.lexicons = sorted(Path(bundle).glob("configs/lexicon*.toml")) if bundle else []
        self.lexicons += [Path(lexicon)] if lexicon else []
        self.find_entities = EntityFinder(*self.lexicons)
        folder = Path(bundle or SHIPPED_BUNDLE)
        chosen = _chosen_reader(folder)
        self.reader = "own" if callable(reader) else reader or chosen
        self.read_relations = reader if callable(reader) else _reader(self.reader, folder)

    def __call__(self, text: str) -> Grade:
        return self.grade_all([text])[0]

    def grade_all(self, texts: Iterable[str]) -> list[Grade]:
        return [grade_relations(*read, self.vessels) for read in self.read_all(texts)]

    def read_all(self, texts: Iterable[str]) -> Iterator[tuple[str, list[Token], list[Relation]]]:
        """Each text with its tokens and relations."""
        remaining, at_once = iter(texts), 1 if self.reader in ("rules", "nearest") else _BATCH
        while batch := list(islice(remaining, at_once)):
            reports = [self.find_entities(text) if len(text) <= LONGEST_REPORT else [] for text in batch]
            yield from zip(batch, reports, self.read_relations(reports), strict=True)


def _chosen_reader(bundle: Path) -> str:
    try:
        return json.loads((bundle / "configs/inference.json").read_text("utf-8"))["reader"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{bundle} is not a report bundle: it has no configs/inference.json that names a reader"
        ) from None


def _reader(name: str, bundle: Path) -> Reader:
    if name not in READERS:
        raise InputError(f"the reader is {name!r}; expected one of {', '.join(READERS)}")
    if name == "network":
        from corotree.pipeline.reports.network_reader import NetworkReader  # torch takes a second to import

        return NetworkReader.load(bundle)
    read = read_by_rules if name == "rules" else read_by_nearest
    return lambda reports: [read(tokens) for tokens in reports]
