"""Read what a model predicts: the outcome, with each row's weight, offset and cluster.

The outcome's family (gaussian, binomial, poisson or multinomial) is taken from its values unless the user names it.
Values that the family cannot have are refused here, so that no fit has to check them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from aliaskit.base.checks import choice, suggestion
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array
from aliaskit.base.wording import listing, quoted
from aliaskit.data.outcome import as_numbers, is_number, marks_among_numbers, number_labels

FAMILIES = ("gaussian", "binomial", "poisson", "multinomial")
MAX_CLASSES = 1000
# The ways in which two classes are numbered. Any other two numbers, such as two prices, are continuous.
_BINARY_CODES = ((0, 1), (-1, 1), (1, 2))


@dataclass(frozen=True)
class Response:
    """What a model predicts, with one entry for each row in each array.

    Attributes
    ----------
    values : array
        Floats. For the family "multinomial" they are integer positions in `classes`.
    family : {"gaussian", "binomial", "poisson", "multinomial"}
    weights, offset : array or None
        Each row's weight in the loss, and the part of its linear predictor that is known.
    clusters : tuple of arrays
        Integer codes of groups whose rows may be correlated, for each of up to two ways of grouping them.
    classes : tuple of str
        The labels of a multinomial outcome, in order.
    event : str or None
        The label that counts as 1, unless that is 1 or True itself.
    name : str
    """

    values: Array
    family: str
    weights: Array | None = None
    offset: Array | None = None
    clusters: tuple[Array, ...] = ()
    classes: tuple[str, ...] = ()
    event: str | None = None
    name: str = "y"

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Array | slice) -> "Response":
        def taken(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        return replace(
            self,
            values=self.values[rows],
            weights=taken(self.weights),
            offset=taken(self.offset),
            clusters=tuple(codes[rows] for codes in self.clusters),
        )

    def one_against_rest(self, position: int) -> "Response":
        """The binomial response of one of the classes."""
        values = (self.values == position).astype(float)
        return replace(self, values=values, family="binomial", classes=(), event=self.classes[position])


def read_response(
    y: pd.Series,
    family: str | None = None,
    name: str = "y",
    *,
    event: object = None,
    weights: pd.Series | None = None,
    offset: pd.Series | None = None,
    clusters: Sequence[pd.Series] = (),
) -> Response:
    """Check series of equal length with no missing values, and decide the family unless `family` says.

    Two labels, booleans, 0/1, -1/1 and 1/2 are binomial, and the later value is the event. More than two labels or
    categories are multinomial. Other numbers are gaussian. With `event`, the outcome is that value against the rest.
    """
    if family is not None:
        choice("family", family, FAMILIES)
    outcome = _read_outcome(y, family, name, event)
    if offset is not None and outcome.family == "multinomial":
        raise InputError(
            f"{option('offset')} has no meaning for the {len(outcome.classes)} classes of {quoted(name)}. Leave it "
            "out, or make the outcome one class against the rest."
        )
    return replace(
        outcome,
        weights=None if weights is None else read_weights(weights),
        offset=None if offset is None else read_row_numbers(offset, "offset"),
        clusters=tuple(map(_read_clusters, clusters)),
    )


def read_weights(weights: pd.Series, argument: str = "weights") -> Array:
    """The weights of all rows. None may be missing, and at least one must be above 0."""
    _refuse_missing(weights, option(argument))
    numbers = read_some_weights(weights, argument)
    if not numbers.any():
        raise InputError(f"{option(argument)} is zero in every row. Give at least one row a positive weight.")
    return numbers


def read_some_weights(weights: pd.Series, argument: str = "weights") -> Array:
    """Finite numbers of 0 or more, which need not be whole. A missing weight is 0, and all may be 0."""
    is_given = weights.notna().to_numpy()
    numbers = np.zeros(len(weights))
    if is_given.any():
        numbers[is_given] = read_row_numbers(weights[is_given], argument)
    if (numbers < 0).any():
        raise InputError(f"{option(argument)} holds {numbers.min():g}. A weight must be 0 or more.")
    return numbers


def read_row_numbers(series: pd.Series, argument: str) -> Array:
    _refuse_missing(series, option(argument))
    numbers = as_numbers(series, option(argument))
    if numbers is None:
        raise InputError(f"{option(argument)} must hold numbers; got values such as {quoted(series.iloc[0])}.")
    return numbers


def _read_clusters(clusters: pd.Series) -> Array:
    _refuse_missing(clusters, option("clusters"))
    codes, labels = number_labels(clusters, option("clusters"))
    if len(labels) < 2:
        raise InputError(f"{option('clusters')} puts every row in one group. It needs at least two.")
    return codes


def _refuse_missing(series: pd.Series, what: str) -> None:
    if n_missing := int(series.isna().sum()):
        raise InputError(f"{what} is missing (NaN) in {n_missing:,} of its rows. Drop those rows first.")


def _read_outcome(series: pd.Series, family: str | None, name: str, event: object) -> Response:
    what = f"The outcome {quoted(name)}"
    _refuse_missing(series, what)
    numbers = as_numbers(series, what)
    is_categorical = isinstance(series.dtype, pd.CategoricalDtype) and family is None
    if numbers is None or is_categorical or family == "multinomial" or event is not None:
        return _from_labels(series, numbers, family, name, event)

    low, high = float(numbers.min()), float(numbers.max())
    if low == high:
        raise _constant(series, name)
    has_two_values = bool(((numbers == low) | (numbers == high)).all())
    if family is None:
        family = "binomial" if has_two_values and (low, high) in _BINARY_CODES else "gaussian"
    if family == "poisson" and low < 0:
        raise InputError(f"{what} holds {low:g}, and the family 'poisson' needs counts of 0 or more.")
    if family != "binomial":
        return Response(numbers, family, name=name)
    if not has_two_values:
        raise InputError(
            f"{what} takes more than two values, so {option('family')} cannot be 'binomial'. Name one of them in "
            f"{option('event')} to set it against the rest."
        )
    label = None if (low, high) == (0, 1) else _number_label(high)
    return Response((numbers == high).astype(float), family, event=label, name=name)


def _from_labels(series: pd.Series, numbers: Array | None, family: str | None, name: str, event: object) -> Response:
    what = f"The outcome {quoted(name)}"
    codes, labels = _sorted_labels(series, numbers, what)
    if len(labels) == 1:
        raise _constant(series, name)
    if event is not None or len(labels) == 2:
        position = 1 if event is None else _find_event(event, labels, is_numeric=numbers is not None)
        family = "binomial" if family in (None, "multinomial") else family
        return Response((codes == position).astype(float), str(family), event=labels[position], name=name)

    shown = f"{len(labels):,} labels ({listing([quoted(label) for label in labels])})"
    if family not in (None, "multinomial"):
        raise InputError(
            f"{what} has {shown}, so {option('family')} cannot be {quoted(family)}. Pass numbers, or name one label "
            f"in {option('event')} to set it against the rest."
        )
    if family is None and numbers is None:
        _refuse_numbers_with_strays(labels, what)
    if len(labels) > MAX_CLASSES:
        raise InputError(f"{what} has {shown}, past the limit of {MAX_CLASSES:,} classes. Pass numbers if it is one.")
    return Response(codes, "multinomial", classes=tuple(labels), name=name)


def _sorted_labels(series: pd.Series, numbers: Array | None, what: str) -> tuple[Array, list[str]]:
    """Each row's position among the labels, which are in numeric or else alphabetical order."""
    if numbers is not None:
        distinct, codes = np.unique(numbers, return_inverse=True)
        return codes, [_number_label(number) for number in distinct.tolist()]
    codes, found = number_labels(series, what)
    labels, position = np.unique(np.array([str(label) for label in found], object), return_inverse=True)
    return position[codes], labels.tolist()


def _number_label(number: float) -> str:
    return repr(number).removesuffix(".0")


def _find_event(event: object, labels: list[str], is_numeric: bool) -> int:
    """The command line gives text, so "2" finds the number 2, and "true" finds True."""
    wanted = str(event)
    if is_numeric:
        number = pd.to_numeric({"true": "1", "false": "0"}.get(wanted.lower(), wanted), errors="coerce")
        wanted = _number_label(float(number))
    if wanted not in labels:
        raise InputError(f"{option('event')} is {quoted(event)}, which no row holds. {suggestion(event, labels)}")
    return labels.index(wanted)


def _refuse_numbers_with_strays(labels: list[str], what: str) -> None:
    """A column of numbers that a mark such as "?" has turned into text is not a set of classes."""
    are_numbers = is_number(labels)
    if marks_among_numbers(labels) or (are_numbers.sum() > 10 and are_numbers.mean() > 0.8):
        strays = [quoted(label) for label, is_fine in zip(labels, are_numbers, strict=True) if not is_fine]
        cause = f", beside {listing(strays)}" if strays else ""
        raise InputError(
            f"{what} holds numbers written as text{cause}. Convert it to numbers, or set {option('family')} to "
            "'multinomial' if they are classes."
        )


def _constant(series: pd.Series, name: str) -> InputError:
    return InputError(
        f"The outcome {quoted(name)} is constant (one class, or 1 sample): every row holds "
        f"{quoted(series.iloc[0])}. There are no effects to estimate."
    )
