"""Rules for what belongs to a finding besides its vessel: its degree, its negation and its position."""

from dataclasses import dataclass, field

from corotree.transforms.text.tokens import (
    ALL_CORONARIES,
    EDGE,
    LUMEN,
    MODIFIER,
    NEGATIVE,
    PERCENTAGE,
    POSITION,
    REACH,
    Relation,
    Token,
    beside,
    between,
)

NARROWINGS = frozenset({"stenosis", "disease", "cad"})
CLOSURES = frozenset({"occlusion", "subtotal"})
_ADJECTIVES = frozenset({"word", "stent", "systole", "residual", "quality", "fork", "to", "open", "close"})
_TO_POSITION = frozenset({"at", "article", "its", "word", "verb", "to", "join", "open", "involving", "stent", LUMEN})
_ENDS = frozenset({"stop", "comma", "close"})


@dataclass(slots=True)
class Phrase:
    """A Modifier, or a Percentage that has none, with the entities that are related to it."""

    anchor: Token
    degrees: list[Token] = field(default_factory=list)
    negatives: list[Token] = field(default_factory=list)
    positions: list[Token] = field(default_factory=list)
    lumens: list[Token] = field(default_factory=list)

    @property
    def first(self) -> Token:
        return self.degrees[0] if self.degrees and self.degrees[0].index < self.anchor.index else self.anchor

    @property
    def last(self) -> Token:
        return self.degrees[-1] if self.degrees and self.degrees[-1].index > self.anchor.index else self.anchor

    def relations(self) -> list[Relation]:
        anchor, name = self.anchor.index, "modifier" if self.anchor.kind == MODIFIER else "percentage"
        tails = {"percentage": self.degrees, "negative": self.negatives, "position": self.positions}
        return [Relation(name, lumen.index, anchor) for lumen in self.lumens] + [
            Relation(name, anchor, tail.index) for name in tails for tail in tails[name] if tail is not self.anchor
        ]


def _noun_ahead(tokens: list[Token], degree: Token) -> Token | None:
    """The Modifier that ends the noun phrase which `degree` opens, as in "70% eccentric mid LAD stenosis"."""
    lead, passed = beside(tokens, degree, -1, {"colon", "word"}, 3), set[str]()
    lead = EDGE if lead.value in ALL_CORONARIES else lead
    for token in tokens[degree.index + 1 : degree.index + REACH]:
        following = beside(tokens, token, 1)
        if token.kind == MODIFIER and token.value != "calcified":
            placed = passed & {POSITION, LUMEN}
            if token.value == "normal" or (degree.percent is None and token.value in CLOSURES):
                return None
            if placed and (not token.text.isascii() or token.text.endswith("ed") or following.kind == PERCENTAGE):
                return None
            if placed and lead.kind in placed and token.value not in NARROWINGS:
                return None
            return None if LUMEN in passed and lead.kind in (LUMEN, POSITION) else token
        if token.kind == "comma":  # only between English adjectives
            adjective = following.kind == "word" or following.value == "calcified"
            if (
                not (adjective and following.text.isascii())
                or passed & {POSITION, LUMEN}
                or lead.kind in (LUMEN, POSITION)
            ):
                return None
        elif token.kind == "join":  # "50% and 70% stenoses", "LAD and RCA disease"
            if following.kind != beside(tokens, token, -1).kind or (following.kind == PERCENTAGE and passed):
                return None
        elif token.kind == PERCENTAGE:
            if passed & {POSITION, LUMEN} or (degree.percent is None and token.percent is None):
                return None
        elif token.kind not in _ADJECTIVES and token.kind not in (POSITION, LUMEN, MODIFIER):
            return None
        passed.add(token.kind)
    return None


def _noun_behind(tokens: list[Token], degree: Token) -> Token | None:
    """The Modifier that `degree` follows, as in "狭窄，最重处约70%" or "stenosis of the mid LAD (70%)"."""
    linking = _ADJECTIVES | {"colon", "verb", "at", "article", "which", "respectively", "causing"}
    noun = beside(tokens, degree, -1, linking | {"comma", "join", PERCENTAGE, POSITION, LUMEN})
    if noun.kind != MODIFIER or noun.value in ("normal", "calcified"):
        return None
    passed, after = between(tokens, noun, degree), beside(tokens, degree, 1, {"word"}, 3)
    if passed & {POSITION, LUMEN} and (
        beside(tokens, noun, 1, {"word", "verb"}).kind != "at" or passed & {"join", PERCENTAGE}
    ):
        return None
    if "comma" in passed and passed & {POSITION, LUMEN} and beside(tokens, degree, -1, {"word"}).kind != "comma":
        return None
    if passed & {"comma", "join"} and (after.kind not in _ENDS | {"join", "respectively"} or noun.value == "occlusion"):
        return None
    if degree.percent is None and (noun.value in CLOSURES or after.kind not in _ENDS | {"open", "with", "join", "at"}):
        return None
    return noun


def _noun(tokens: list[Token], degree: Token) -> Token | None:
    before = beside(tokens, degree, -1, {"colon", "open", "verb", "word"}, 3)
    if degree.percent is not None and before.kind == MODIFIER and before.value in ("stenosis", "bridge"):
        taken = beside(tokens, before, -1).kind == PERCENTAGE and beside(tokens, degree, 1).kind == MODIFIER
        if not taken:
            return before
    return _noun_ahead(tokens, degree) or _noun_behind(tokens, degree)


def _stands_alone(tokens: list[Token], degree: Token) -> bool:
    """Whether a degree with no Modifier is a finding: "LAD 70%", "RCA: mild"."""
    before, after = beside(tokens, degree, -1, {"colon", "to", "open"}), beside(tokens, degree, 1)
    if degree.percent is None:
        return (before.kind in (LUMEN, POSITION) and after.kind in _ENDS | {LUMEN, "open"}) or after.kind in (
            POSITION,
            "at",
        )
    near = tokens[max(degree.index - REACH, 0) : degree.index + REACH]
    signs = (LUMEN, POSITION, MODIFIER, "residual", "afterwards", "beforehand")
    if before.kind == "stop" or beside(tokens, degree, -1, {"verb", "colon", "article", "word"}, 3).kind == "stent":
        return True
    return any(token.sentence == degree.sentence and token.kind in signs for token in near)


def _negate(tokens: list[Token], negative: Token, phrases: dict[int, Phrase]) -> None:
    if negative.value == "absent":
        noun = beside(tokens, negative, -1, {"verb", "colon", "word", PERCENTAGE}, 4)
        if noun.index in phrases:
            phrases[noun.index].negatives.append(negative)
        return
    ahead = tokens[negative.index + 1 : negative.index + REACH]
    found = listed = False
    for place, token in enumerate(ahead):
        if token.index in phrases:
            if found and not listed:
                return
            if token.value != "calcified":
                found, listed = True, False
            phrases[token.index].negatives.append(negative)
        elif token.kind == "join":
            listed = True
        elif token.kind in ("quality", "spasm") and not token.text.isascii():  # "无迂曲近段狭窄"
            found, listed = True, False
        elif token.kind == "comma":  # "no stenosis, thrombus or occlusion"
            rest = [
                later
                for later in ahead[place + 1 :]
                if later.kind not in (MODIFIER, "word", "quality", "spasm", "comma")
            ]
            if not rest or rest[0].text not in ("or", "或"):
                return
            listed = True
        elif token.kind == PERCENTAGE:
            if found and token.value != "over" and beside(tokens, token, -1).text not in ("or", "或"):
                return
        elif token.kind in (LUMEN, POSITION, "verb", "at", "article", "causing"):
            if (
                found
                or (token.kind == LUMEN and not negative.text.isascii())
                or (token.text == "the" and negative.text != "nor")
            ):
                return
        elif token.kind not in _ADJECTIVES - {"open", "close"} | {"spasm"}:
            return


def _place(tokens: list[Token], phrases: list[Phrase]) -> None:
    """Gives each phrase the positions inside it, else those that trail it, else those that lead it."""
    taken = -1
    for previous, phrase in zip([None, *phrases], phrases, strict=False):
        leading: list[Token] = []
        for token in reversed(tokens[max(taken + 1, phrase.first.index - 2 * REACH) : phrase.first.index]):
            if token.kind == "stop" or (token.kind == "comma" and (leading or beside(tokens, token, 1).kind == LUMEN)):
                break
            if token.kind == POSITION and beside(tokens, token, -1, {"article"}).kind != "landmark":
                leading.insert(0, token)
        inside = [token for token in tokens[phrase.first.index : phrase.last.index][:REACH] if token.kind == POSITION]
        trailing, passed, taken = [], set[str](), phrase.last.index
        for token in tokens[phrase.last.index + 1 : phrase.last.index + REACH]:
            if token.kind == POSITION:
                own = beside(tokens, token, 1, {"word", "colon", "stent"}, 3).kind in (PERCENTAGE, MODIFIER)
                if "at" in passed or (token.text.isascii() and not own and not passed & {"join", LUMEN}):
                    trailing.append(token)
                    taken = token.index
            elif token.kind not in _TO_POSITION or (
                token.kind == "join" and beside(tokens, token, 1, {"article"}).kind not in (POSITION, LUMEN)
            ):
                break
            passed.add("at" if token.kind == "involving" and token.text.isascii() else token.kind)
        phrase.positions = inside + trailing or leading
        if not phrase.positions and previous and not any(degree.percent for degree in previous.degrees):
            passed = between(tokens, previous.last, phrase.first)
            if "stop" not in passed and (LUMEN not in passed or "causing" in passed):  # "近段斑块，狭窄50%"
                phrase.positions = previous.positions


def find_phrases(tokens: list[Token]) -> list[Phrase]:
    """Every finding in the order of the text, still without its vessels."""
    phrases = {token.index: Phrase(token) for token in tokens if token.kind == MODIFIER}
    for token in tokens:
        if token.kind == PERCENTAGE:
            if noun := _noun(tokens, token):
                phrases[noun.index].degrees.append(token)
            elif _stands_alone(tokens, token):
                phrases[token.index] = Phrase(token, [token])
    for token in tokens:
        if token.kind == NEGATIVE:
            _negate(tokens, token, phrases)
    ordered = [phrases[index] for index in sorted(phrases)]
    _place(tokens, ordered)
    return ordered
