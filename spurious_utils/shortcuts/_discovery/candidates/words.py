"""A text's candidates: common words, each added at the end."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from spurious_utils.shortcuts._discovery.candidates.base import Candidates
from spurious_utils.shortcuts._sets.base import SpuriousSet
from spurious_utils.shortcuts._sets.text import Append

_WORD_OR_SIGN = re.compile(r"\w+(?:['’]\w+)*|[^\w\s]")
_MOST_WORDS = 1200
_FEWEST_TEXTS = 3


class Words(Candidates):
    noun = "word"
    has_donors = False
    method = "One word or sign was added to the end of each text, after a space."
    blind_spot = (
        f"Only the {_MOST_WORDS:,} most common words were tried, one at a time. Phrases and style "
        "were not, and a model that cuts long texts short never sees their ends."
    )

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        spellings: Counter[str] = Counter()
        texts: Counter[str] = Counter()
        for text in X:
            found = _WORD_OR_SIGN.findall(text)
            spellings.update(found)
            texts.update(dict.fromkeys(map(str.casefold, found), 1))
        usual = {word.casefold(): word for word, _ in reversed(spellings.most_common())}
        common = [word for word, count in texts.most_common(_MOST_WORDS) if count >= _FEWEST_TEXTS]
        if not common:
            raise ValueError(
                f"No word occurs in {_FEWEST_TEXTS} texts of the choosing half. Give more texts, "
                "with spaces between their words."
            )
        self.positions = {word: index for index, word in enumerate(common)}
        self.names = [usual[word] for word in common]

    def probe(
        self, indices: list[int], X: np.ndarray, y: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return X + "".join(f" {self.names[index]}" for index in indices)

    def describe(self, X: np.ndarray) -> pd.DataFrame:
        holds = np.zeros((len(X), len(self.names)), dtype=bool)
        for row, text in enumerate(X):
            found = set(map(str.casefold, _WORD_OR_SIGN.findall(text))) & self.positions.keys()
            holds[row, [self.positions[word] for word in found]] = True
        words = pd.DataFrame(holds, columns=[f"has “{word}”" for word in self.names])
        return words.assign(characters=[len(text) for text in X])

    def spurious(self, indices: Sequence[int]) -> SpuriousSet:
        return Append([str(self.names[index]) for index in indices])
