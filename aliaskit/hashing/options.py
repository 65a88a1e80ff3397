"""Declare and check the arguments that describe a hashed design.

`HashOptions` is the one list of them. The commands make an option of each field that has a `Flag`, and `compare`, the
advice's code and stored files carry every field. So a new argument needs a field here, a parameter of `HashEncoder`,
and its effect in `Hasher` or `Plan`, whose `arguments` method lists it.

`--help` reads this module, so it imports NumPy and pandas only once a design is resolved.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import quoted

if TYPE_CHECKING:
    from aliaskit.data.plan import Plan
    from aliaskit.hashing.assignment import Hasher
    from aliaskit.hashing.schemes import Scheme


@dataclass(frozen=True)
class Flag:
    """An argument on the command line: its help, the form in which it is typed, and its heading in `--help`."""

    help: str
    form: Literal["text", "integer", "switch", "names", "integers", "widths", "crosses", "sums", "separators"] = "text"
    panel: Literal["Features", "Hashing"] = "Hashing"
    spelled: tuple[str, ...] = ()  # If not as --the-argument-name.


@dataclass(frozen=True)
class HashOptions:
    """HashEncoder documents each of these. They are unchecked until `resolve`."""

    n_columns: Annotated[
        int | Mapping[str, int],
        Flag(
            "The hashed width, such as 262144, and 1024 by default; or a table each, as in user=50000,item=8000.",
            "widths",
            spelled=("--n-columns", "-n"),
        ),
    ] = 1024
    scheme: Annotated[str, Flag("Whose hashing, such as sklearn (the default), spark, vw, keras or modulo.")] = (
        "sklearn"
    )
    signed: Annotated[
        bool | None, Flag("By default, as the tool does.", "switch", spelled=("--signed/--unsigned",))
    ] = None
    seed: Annotated[int | None, Flag("The hash's seed, if not the tool's own.", "integer")] = None
    per_feature: Annotated[bool, Flag("Give each feature its own block of columns.", "switch")] = False
    crosses: Annotated[
        Any, Flag("Crosses such as user*item, separated by commas; or 2 for every pair.", "crosses", "Features")
    ] = None
    numeric: Annotated[Any, Flag("Numeric features, separated by commas.", "names", "Features")] = None
    split: Annotated[
        Any, Flag("A feature that is a joined list, and its separator, as in tags:,", "separators", "Features")
    ] = None
    shared: Annotated[
        Any, Flag("Features that use one vocabulary and table, as in item+history.", "sums", "Features")
    ] = None
    drop: Annotated[Any, Flag("Features or crosses to leave out, separated by commas.", "names", "Features")] = None
    n_hashes: Annotated[int, Flag("The columns that each level writes to, and 1 by default.", "integer")] = 1
    missing: Annotated[str, Flag("skip (the default) encodes a missing value as zeros; hash makes it a level.")] = (
        "skip"
    )
    salt: Annotated[Any, Flag("Keras's salt: one integer, or two with a comma.", "integers")] = None
    mask: Annotated[str | int | None, Flag("Keras's mask value.")] = None
    vw_options: str | None = None  # On the command line, --vw sets this and all that it implies.

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    @classmethod
    def of(cls, encoder: object) -> "HashOptions":
        return cls(**{name: getattr(encoder, name) for name in cls.names()})

    def arguments(self) -> dict[str, Any]:
        """The width, the scheme, and whatever else is not the default."""
        given = {name: getattr(self, name) for name in self.names()}
        changed = {name: value for name, value in given.items() if repr(value) != repr(getattr(HashOptions, name))}
        return {"n_columns": self.n_columns, "scheme": self.scheme} | changed

    def at_width_of(self, hasher: "Hasher") -> "HashOptions":
        widths = dict(zip(hasher.blocks, hasher.widths, strict=False))
        return replace(self, n_columns=widths or hasher.n_columns)

    def resolve(self, inputs: Sequence[str]) -> tuple["Hasher", "Plan"]:
        """The hash and the features that these options mean for a table with the columns `inputs`."""
        from aliaskit.data.plan import Plan
        from aliaskit.hashing.assignment import Hasher
        from aliaskit.hashing.schemes import SCHEMES

        scheme = SCHEMES[checks.choice("scheme", self.scheme, SCHEMES)]
        plan = Plan.checked(inputs, self.crosses, self.numeric, self.split, scheme.has_self_crosses, self.shared)
        if plan.numeric and not scheme.has_numeric_features:
            raise InputError(f"{option('numeric')} is set, and {scheme.spelling.tool} hashes only categories.")
        job: dict[str, Any] = {}
        if self.vw_options is not None:
            plan, job = self._vw_job(scheme, plan)
        plan = plan.without(self.drop)
        blocks, widths = self._blocks(scheme, plan)
        hasher = Hasher(
            self.scheme,
            checks.whole_number("n_columns", sum(widths)) if widths else _width(self.n_columns, scheme),
            self._signed(scheme),
            self._seed(scheme),
            blocks,
            widths,
            self._n_hashes(scheme),
            checks.choice("missing", self.missing, ("skip", "hash")) == "hash",
            *self._salt_and_mask(scheme),
            **job,
        )
        if hasher.n_columns < hasher.least_width or min(widths, default=2) < 1 + scheme.writes_quotient:
            raise InputError(
                f"{option('n_columns')} is {hasher.n_columns}, and this design needs at least {hasher.least_width}"
                + (f": a column for each of {len(blocks)} features." if len(blocks) > 1 else ".")
            )
        return hasher, plan

    def _vw_job(self, scheme: "Scheme", plan: "Plan") -> tuple["Plan", dict[str, Any]]:
        from aliaskit.hashing.vw_options import parse_vw_options

        if not scheme.has_self_crosses:
            raise InputError(f"vw_options needs a scheme of Vowpal Wabbit; got {quoted(self.scheme)}.")
        if plan.shared:
            raise InputError(f"A Vowpal Wabbit job hashes each namespace on its own. Leave out {option('shared')}.")
        job = parse_vw_options(str(self.vw_options))
        return job.applied_to(plan, self.scheme), {"stride": job.stride, "has_constant": job.has_constant}

    def _blocks(self, scheme: "Scheme", plan: "Plan") -> tuple[tuple[str, ...], tuple[int, ...]]:
        names = plan.names
        plan.check_widths(self.n_columns)
        is_per_feature = checks.flag("per_feature", self.per_feature) or scheme.is_per_feature
        if not isinstance(self.n_columns, Mapping):
            return tuple(names) if is_per_feature else (), ()
        widths = checks.for_each_feature("n_columns", self.n_columns, names, "width")
        return tuple(widths), tuple(_width(width, scheme) for width in widths.values())

    def _signed(self, scheme: "Scheme") -> bool:
        signed = scheme.signed if self.signed is None else checks.flag("signed", self.signed)
        if signed and not scheme.has_signs:
            raise InputError(
                f"{option('signed')} is True, and {scheme.spelling.tool} has no signs. Leave it unset under "
                f"{self.scheme!r}."
            )
        return signed

    def _seed(self, scheme: "Scheme") -> int | None:
        tool = scheme.spelling.tool
        if self.seed is None:
            if scheme.needs_seed:
                raise InputError(
                    f"Without a seed, {tool} draws its hash at random. Pass your model's {option('seed')}."
                )
            return None
        seed = checks.whole_number("seed", self.seed, 0, 2**32 - 1)
        if scheme.seed is None:
            raise InputError(f"{option('seed')} is {seed}, and the hash of {tool} takes no seed. Leave it unset.")
        return seed

    def _n_hashes(self, scheme: "Scheme") -> int:
        n_hashes = checks.whole_number("n_hashes", self.n_hashes, most=checks.MAX_HASHES)
        if n_hashes > 1 and scheme.seed is None:
            raise InputError(
                f"{option('n_hashes')} is {n_hashes}, and the hash of {scheme.spelling.tool} takes no seed with "
                "which to make a second one. Use another scheme, such as 'sklearn'."
            )
        return n_hashes

    def _salt_and_mask(self, scheme: "Scheme") -> tuple[tuple[int, int] | None, str | None]:
        if not scheme.has_salt_and_mask and (self.salt is not None or self.mask is not None):
            raise InputError(
                f"{option('salt')} and {option('mask')} belong to the scheme 'keras'; got {self.scheme!r}."
            )
        if isinstance(self.mask, bool) or not isinstance(self.mask, str | Integral | None):
            raise InputError(f"{option('mask')} must be text or an integer; got {quoted(self.mask)}.")
        mask = None if self.mask is None else str(self.mask)
        if self.salt is None:
            return None, mask
        halves = [self.salt] * 2 if isinstance(self.salt, Integral) else checks.as_list(self.salt)
        if len(halves) != 2:
            raise InputError(f"{option('salt')} must be one integer or two; got {quoted(self.salt)}.")
        first, second = (checks.whole_number("salt", half, 0, 2**64 - 1) for half in halves)
        return (first, second), mask


def _width(value: object, scheme: "Scheme") -> int:
    width = checks.whole_number("n_columns", value)
    if scheme.powers_of_two and width & (width - 1):
        below = 1 << (width.bit_length() - 1)
        raise InputError(
            f"{option('n_columns')} is {width:,}, and {scheme.spelling.tool} has only powers of two. Use {below:,}."
        )
    return width
