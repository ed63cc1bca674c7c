"""Spurious sets for text: an ending that is added, and words that are swapped."""

import math
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product
from typing import TypeGuard

import numpy as np
import pandas as pd

from spurious_utils._inputs import read_rows
from spurious_utils.shortcuts._batch import Batch
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts._sets.columns import brief


class TextSet(SpuriousSet):
    """A set that can list the members of one text. Their number may differ from text to text."""

    @abstractmethod
    def _members(self, text: str) -> Iterator[str]:
        """Yield every member but the text itself, the smallest changes first."""

    @abstractmethod
    def _size(self, text: str) -> int:
        """Count the members, with the text itself."""

    @abstractmethod
    def _draw_one(self, text: str, rng: np.random.Generator) -> str: ...

    def draw(self, X: Batch, rng: np.random.Generator) -> Batch:
        drawn = [self._draw_one(text, rng) for text in self._texts(X)] if len(X) else []
        if isinstance(X, pd.Series):
            return pd.Series(drawn, X.index, name=X.name)
        return np.array(drawn, dtype=object) if isinstance(X, np.ndarray) else drawn

    def _texts(self, X: Batch) -> np.ndarray:
        texts = read_rows(X, "X")
        if texts.ndim != 1:
            raise TypeError(
                f"{type(self).__name__} changes texts, and X has shape {tuple(texts.shape)}. Give "
                "a list of strings, or one column of a table, such as table['review']."
            )
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                raise ValueError(f"Row {row} of X is {text!r}, not a text. Drop it or fill it in.")
        return texts


def is_text_set(spurious: SpuriousSet) -> TypeGuard[TextSet]:
    return getattr(spurious.draw, "__func__", None) is TextSet.draw


class Append(TextSet):
    """A text may stay as it is, or get any one of these endings, after a space.

    Parameters
    ----------
    endings : iterable of str
        Words or sentences that say nothing about the label.

    Examples
    --------
    >>> Append(["It is a horror film."]).draw(["Superb.", "Dull."], np.random.default_rng(1))
    ['Superb.', 'Dull. It is a horror film.']
    """

    def __init__(self, endings: Iterable[str]) -> None:
        self.endings = _strings([endings] if isinstance(endings, str) else endings, "endings")

    def __repr__(self) -> str:
        return f"Append({brief(np.array(self.endings, dtype=object))})"

    def _members(self, text: str) -> Iterator[str]:
        return (f"{text} {ending}" for ending in self.endings)

    def _size(self, text: str) -> int:
        return 1 + len(self.endings)

    def _draw_one(self, text: str, rng: np.random.Generator) -> str:
        chosen = rng.integers(self._size(text))
        return f"{text} {self.endings[chosen - 1]}" if chosen else text


class Swap(TextSet):
    """Each listed word may be replaced by another of its list, everywhere in a text at once.

    Different words change independently, so "he met Anna" may become "she met Anna", "he met Wei"
    or "she met Wei". Only whole words match: "he" is not found in "the". Any word is also found in
    capitals, and one that is listed in lower case is found as "He" or "New York" too. Its
    replacement is then written in that way.
    An audit tries every member of a text that has up to 1,000, and cannot prove the others safe.

    Parameters
    ----------
    words : iterable of lists of str
        Each list holds two or more words, or phrases, that may stand for each other.

    Examples
    --------
    >>> swap = Swap([["he", "she"], ["Anna", "Omar", "Wei"]])
    >>> swap.draw(["He met Anna at the gate."], np.random.default_rng(0))
    ['She met Omar at the gate.']
    """

    def __init__(self, words: Iterable[Iterable[str]]) -> None:
        lists = list(words) if isinstance(words, Iterable) else []
        if not lists or isinstance(words, dict) or any(isinstance(each, str) for each in lists):
            raise TypeError(f"words must be lists of words, as in [['he', 'she']], not {words!r}.")
        self.words = [_strings(each, "Each list of words") for each in lists]
        self._options: dict[str, list[str]] = {}  # Each word comes first among its own options.
        for each in self.words:
            if len(each) < 2 or any(word != word.strip() for word in each):
                raise ValueError(f"List two or more words, with no space around them, not {each}.")
            for word in each:
                self._options[word] = list(dict.fromkeys([*self._options.get(word, [word]), *each]))
        self._spellings = {
            spell(word): (word, spell)
            for spell in (str.upper, _each_capitalised, _capitalised, str)
            for word in self._options
            if spell in (str, str.upper) or word.islower()
        }
        longest_first = map(re.escape, sorted(self._spellings, key=len, reverse=True))
        letter = _letter_pattern()
        self._pattern = re.compile(f"(?<!{letter})(?:{'|'.join(longest_first)})(?!{letter})")

    def __repr__(self) -> str:
        return f"Swap({', '.join(brief(np.array(each, dtype=object)) for each in self.words)})"

    def _members(self, text: str) -> Iterator[str]:
        found = self._found(text)
        for word in found:
            yield from (self._rewrite(text, {word: new}) for new in self._options[word][1:])
        for choice in product(*(self._options[word] for word in found)):
            changes = {word: new for word, new in zip(found, choice, strict=True) if new != word}
            if len(changes) > 1:
                yield self._rewrite(text, changes)

    def _size(self, text: str) -> int:
        return math.prod(len(self._options[word]) for word in self._found(text))

    def _draw_one(self, text: str, rng: np.random.Generator) -> str:
        options = {word: self._options[word] for word in self._found(text)}
        return self._rewrite(text, {w: new[rng.integers(len(new))] for w, new in options.items()})

    def _found(self, text: str) -> list[str]:
        return list(dict.fromkeys(self._spellings[word][0] for word in self._pattern.findall(text)))

    def _rewrite(self, text: str, changes: dict[str, str]) -> str:
        def replacement(match: re.Match[str]) -> str:
            word, spell = self._spellings[match[0]]
            return spell(changes.get(word, word))

        return self._pattern.sub(replacement, text)


def _capitalised(word: str) -> str:
    return word[0].upper() + word[1:]


def _each_capitalised(phrase: str) -> str:
    return " ".join(word[:1].upper() + word[1:] for word in phrase.split(" "))


@cache
def _letter_pattern() -> str:
    """Match any part of a word. Python's own class lacks accents and vowel signs that combine."""
    marks = (c for c in map(chr, range(0x20000)) if unicodedata.category(c).startswith("M"))
    # A variation selector is a mark too, but it ends an emoji.
    return rf"[\w{''.join(c for c in marks if 'VARIATION' not in unicodedata.name(c))}]"


def _strings(given: Iterable[str], name: str) -> list[str]:
    found = list(given) if isinstance(given, Iterable) else []
    if not found or not all(isinstance(text, str) and text.strip() for text in found):
        raise ValueError(f"{name} must hold one or more strings, none of them blank: {given!r}.")
    # A set's order differs from run to run.
    return list(dict.fromkeys(map(str, sorted(found) if isinstance(given, set) else found)))
