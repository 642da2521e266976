"""The passages that research.py searches, and two ways to rank them. No graph code is here."""

import functools
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

SUFFIXES = (".txt", ".md", ".rst")
LARGEST_FOLDER_MB = 20
SHORTEST_PASSAGE = 120
STOP_WORDS = """a about an and are as at be by can could do does for from happen happens has have
    how i in is it its me mean my of on or python should that the there this to use used was what
    when where which who why will work works would you"""

_STOP = frozenset(STOP_WORDS.split())
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f]")  # colour codes too
# Up to 700 characters, ending with a sentence or else a word if it can.
_PIECE = re.compile(r"\S.{0,700}(?:$|\.(?= ))|\S.{0,700}(?= )|\S.{0,700}")


class Passage(NamedTuple):
    source: str
    text: str
    terms: list[str]
    title: list[str]  # the terms of the heading, if this passage opens its section


def words(text: str) -> list[str]:
    found = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return [word for word in found if word not in _STOP]


def terms(text: str) -> list[str]:
    """The words that carry meaning, without their English endings."""
    return [re.sub(r"(?<=\w{3})(ions?|ing|ed|es|e|(?<!s)s)$", "", word) for word in words(text)]


class Index:
    """Ranks documents, each a list of terms, by BM25."""

    def __init__(self, documents: Sequence[Sequence[object]]) -> None:
        self.size = len(documents)
        self.weights: defaultdict[object, dict[int, float]] = defaultdict(dict)
        usual_length = sum(map(len, documents)) / len(documents) or 1
        for number, document in enumerate(documents):
            damping = 1.2 * (0.5 + 0.5 * len(document) / usual_length)
            for term, count in Counter(document).items():
                self.weights[term][number] = count / (count + damping)

    def best(self, query: Sequence[object]) -> list[int]:
        scores: dict[int, float] = {}
        for term in dict.fromkeys(query):
            holders = self.weights.get(term, {})
            rarity = math.log(1 + (self.size - len(holders) + 0.5) / (len(holders) + 0.5))
            for number, weight in holders.items():
                scores[number] = scores.get(number, 0) + rarity * weight
        return sorted(scores, key=lambda number: -scores[number])[:8]


class Library:
    def __init__(self, passages: list[Passage]) -> None:
        self.passages = passages
        self._words = Index([passage.terms for passage in passages])
        self._phrases = Index([[*itertools.pairwise(p.terms), *p.title] for p in passages])

    def has(self, term: str) -> bool:
        return term in self._words.weights

    def unknown_words(self, text: str) -> list[str]:
        pairs = zip(words(text), terms(text), strict=True)
        return list(dict.fromkeys(word for word, term in pairs if not self.has(term)))

    def by_words(self, query: list[str]) -> list[int]:
        return self._words.best(query)

    def by_phrases(self, query: list[str]) -> list[int]:
        """Passages that have the terms side by side, or that open a section named by them."""
        return self._phrases.best([*itertools.pairwise(query), *query])


@functools.cache
def open_library(folder: str | None) -> Library:
    """The text files in `folder`, or without one the language reference behind help()."""
    if folder:
        documents = dict(_read(Path(folder)))
    else:
        # Some topics repeat others whole. Short ones go first, so that the narrowest is cited.
        names = sorted(topics, key=lambda name: len(topics[name]))
        documents = {f"pydoc topic {name!r}": topics[name] for name in names}
    passages: dict[str, Passage] = {}
    for name, text in documents.items():
        for passage in _passages(name, text):
            passages.setdefault(passage.text, passage)
    if not passages:
        raise ValueError(f"{folder} is not a folder with text in {', '.join(SUFFIXES)} files.")
    return Library(list(passages.values()))


def _read(folder: Path) -> Iterator[tuple[str, str]]:
    files = [each for each in folder.rglob("*") if each.suffix.lower() in SUFFIXES]
    files = sorted(filter(Path.is_file, files))
    if sum(file.stat().st_size for file in files) > LARGEST_FOLDER_MB * 2**20:
        raise ValueError(f"{folder} has over {LARGEST_FOLDER_MB} MB of text. Choose a part of it.")
    for file in files:
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise ValueError(f"{file} is not UTF-8 text. Save it as UTF-8, or move it away.")
        yield file.relative_to(folder).as_posix(), text


def _passages(name: str, text: str) -> Iterator[Passage]:
    """A document in paragraphs. One too short to stand alone is joined to the next."""
    heading: list[str] = []
    begun: list[str] = []
    first_line, opens = 0, True
    for line, paragraph, is_heading in [*_paragraphs(text), (0, "", True)]:
        if begun and (is_heading or sum(map(len, begun)) >= SHORTEST_PASSAGE):
            for piece in _PIECE.findall(" ".join(begun)):
                source = f"{name}, line {first_line}"
                yield Passage(source, piece, heading + terms(piece), heading if opens else [])
                opens = False
            begun = []
        if is_heading:
            heading, opens = terms(paragraph), True
        elif "::=" not in paragraph:  # a grammar rule makes a poor quotation
            first_line = first_line if begun else line
            begun.append(" ".join(_CONTROL.sub("", paragraph).split()))


def _paragraphs(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each paragraph with its line number, and whether it is a Markdown or reST heading."""
    number = 1
    for filled, group in itertools.groupby(text.split("\n"), key=lambda line: bool(line.strip())):
        lines = list(group)
        underlined = len(lines) > 1 and re.fullmatch(r"([-=*~])\1{2,}\s*", lines[1])
        skip = 2 if underlined else 1 if re.match("#+ ", lines[0]) else 0
        if skip:
            yield number, lines[0], True
        if filled and lines[skip:]:
            # A word that was wrapped at its hyphen is put together again.
            yield number + skip, re.sub(r"(?<=\w-)\n\s*", "", "\n".join(lines[skip:])), False
        number += len(lines)
