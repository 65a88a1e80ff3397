"""What results know, as plain records: findings, remedies, and how a design stands.

The ranking of advice reads these records, and words are made from them last.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from math import nan
from typing import Any

from aliaskit.base.plain import plain
from aliaskit.gain_lost.shares import Share

# A design that loses less than this share needs no action.
TOLERABLE_LOSS = 0.02
# A level is swamped when one partner has at least this many times its weight.
SWAMPING_RATIO = 3


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with a design, or that its reader must know.

    `severity` is about the share of signal or rows at stake, and 1 more if no width would help. `remedy` is the kind
    of change that deals with it, or "" for whichever the decision picks.
    """

    kind: str
    severity: float
    figures: Mapping[str, Any] = field(default_factory=dict)
    remedy: str = ""

    @property
    def is_note(self) -> bool:
        """Whether it only states an assumption."""
        return self.severity < 0


@dataclass(frozen=True)
class Remedy:
    """One change to a design, and what the model would lose after it.

    `changes` are its parts, each one of keep, drop, missing, keys, wider, hashes, frequency, effect and one-hot.
    """

    changes: tuple[str, ...]
    n_columns: int
    gain_lost: float = nan
    is_measured: bool = False
    table_levels: int = 0  # The levels in the table that it must store, if it needs one.
    code: str = ""
    figures: Mapping[str, Any] = field(default_factory=dict)
    gain_lost_se: float = nan
    interval: tuple[float, float] | None = None
    is_unconfirmed: bool = False  # The user's own model is the judge, and has not been seen to gain from it.
    is_refuted: bool = False  # That model was trained with it, and did not gain.
    key: str = ""  # Its name among the audit's losses.
    variant: Any = field(default=None, compare=False, repr=False)  # What wrote the code. It is not stored.

    @classmethod
    def of(cls, changes: tuple[str, ...], n_columns: int, share: Share, is_measured: bool, **rest: Any) -> "Remedy":
        return cls(changes, n_columns, is_measured=is_measured, **rest).with_share(share)

    def with_share(self, share: Share) -> "Remedy":
        return replace(self, gain_lost=share.gain_lost, gain_lost_se=share.se, interval=(share.low, share.high))

    @property
    def share(self) -> Share:
        return _share(self.gain_lost, self.gain_lost_se, self.interval)

    @property
    def kind(self) -> str:
        return self.changes[-1]


def _share(gain_lost: float, se: float, interval: tuple[float, float] | None) -> Share:
    return Share.around(gain_lost, se) if interval is None else Share(gain_lost, se, *interval)


@dataclass(frozen=True)
class Standing:
    """How a design stands: its loss, the faults that belong in its verdict, and the changes that are open to it.

    `basis` is "measured" or "forecast"; or says why there is no loss: "no gain", "no repeats" or "uses outcome".
    Under "no gain", `gain_lost` is the forecast unless the gain was shown to be negligible.
    """

    n_columns: int
    is_hashed: bool
    basis: str
    gain_lost: float = nan
    gain_lost_se: float = nan
    tool: str | None = None  # Where the hashing happens, if that is not Python.
    figures: Mapping[str, Any] = field(default_factory=dict)
    faults: tuple[Finding, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    interval: tuple[float, float] | None = None
    code: str = ""  # Sets `encoder` to the design as it is.

    @property
    def share(self) -> Share:
        return _share(self.gain_lost, self.gain_lost_se, self.interval)

    @property
    def must_change(self) -> bool:
        """Whether the encoder would fail on these rows."""
        return any(fault.remedy == "missing" for fault in self.faults)

    @property
    def needs_change(self) -> bool:
        return self.must_change or self.gain_lost > TOLERABLE_LOSS or self.basis == "no repeats"

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same standing."""
        return asdict(replace(self, remedies=tuple(replace(remedy, variant=None) for remedy in self.remedies)))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Standing":
        faults = tuple(Finding(**fault) for fault in state["faults"])
        remedies = tuple(Remedy(**remedy) for remedy in state["remedies"])
        return cls(**{**state, "faults": faults, "remedies": remedies})


@dataclass(frozen=True)
class Advice:
    """Something to do, and code that does it when pasted.

    Attributes
    ----------
    text, code : str
        In the advice of `audit` and `compare`, the code always sets the name `encoder`.
    kind : str
        keep, drop, missing, keys, wider, hashes, frequency, effect or one-hot; or "" if it is none of those.
    n_columns, gain_lost, is_measured
        The width after the change, the share of one-hot's gain that would then be lost, and whether that was measured.
    table_levels : int or None
        The levels in the table that the encoder must store; 0 if it needs none.
    is_alternative : bool
        False for the first remedy.

    Examples
    --------
    >>> import aliaskit as ak
    >>> print(ak.audit(list(range(100)) * 50, encoder=ak.HashEncoder(128)).advice[0].code)
    import aliaskit as ak
    encoder = ak.FrequencyAwareEncoder(n_columns=101)
    """

    text: str
    code: str = ""
    kind: str = ""
    n_columns: int | None = None
    gain_lost: float | None = None
    is_measured: bool = False
    table_levels: int | None = None
    is_alternative: bool = False


def call_code(name: str, /, **arguments: object) -> str:
    """A call with keyword arguments, for an advice's `code`."""
    return f"{name}({', '.join(f'{argument}={plain(value)!r}' for argument, value in arguments.items())})"
