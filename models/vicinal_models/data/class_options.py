"""Reading the options that name classes by their labels, such as priors, costs and class weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from vicinal_formats.categories import plain_name
from vicinal_models.compute.arrays import Array
from vicinal_models.core.errors import InputError, quote, quote_all, suggest
from vicinal_models.core.schema import LARGEST
from vicinal_models.core.task import Label


class LabelFinder:
    """A lookup from a label that is written as text to the index of its class. Errors name the `option`.

    Text is enough, since a model's labels are all of one type.
    """

    def __init__(self, labels: Sequence[Label], option: str) -> None:
        self._option = option
        self._are_text = isinstance(labels[0], str)
        self._indices = {self._key(str(label)): index for index, label in enumerate(labels)}

    def _key(self, text: str) -> str:
        return text if self._are_text else plain_name(text)

    def __call__(self, text: str) -> int:
        index = self._indices.get(self._key(text))
        if index is None:
            raise InputError(f"{self._option}: there is no class {quote(text)}. {suggest(text, self._indices)}")
        return index


def numbers_by_class(
    given: Mapping[str, float], labels: Sequence[Label], option: str, default: float | None = None
) -> Array:
    """Return one number of 0 or more for each class, from those `given` by label. Without a default, all are needed."""
    find_class = LabelFinder(labels, option)
    numbers = np.full(len(labels), np.nan if default is None else float(default))
    for text, number in given.items():
        if not 0 <= number <= LARGEST:
            raise InputError(f"{option}: {quote(text)} has {number}, but needs a finite number of 0 or more.")
        numbers[find_class(text)] = number
    absent = [label for label, number in zip(labels, numbers, strict=True) if np.isnan(number)]
    if absent:
        raise InputError(f"{option} must name every class, and lacks {quote_all(absent)}.")
    return numbers
