"""Turn the options of a Vowpal Wabbit job into a hashed design: its width, its namespaces and their crosses.

Options pick namespaces by their first byte, and a colon stands for every namespace. The order of the namespaces in a
cross decides its hash, so wildcards are filled in here in the order that version 9.11 uses.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, groupby, islice, product
from typing import Any

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.data.namespaces import BEFORE_THE_BAR, initial, namespaces_in
from aliaskit.data.plan import MAX_CROSSES, Plan
from aliaskit.hashing.vw_command import Command

_ANY = ord(":")
_MOST_BITS = 30
_MOST_FILLINGS = 100_000
_INTERACTIONS = {"quadratic": 2, "cubic": 3, "interactions": None}  # The namespaces that each names.
_ONE_MODEL_PER_CLASS = ("oaa", "csoaa", "multilabel_oaa")


@dataclass(frozen=True)
class VwJob:
    """What a job hashes. `interactions` and the sets of namespaces hold first bytes."""

    text: str
    command: Command
    bits: int
    hashes_digits: bool
    seed: int
    interactions: tuple[bytes, ...]
    ignored: bytes
    kept: bytes | None
    ignored_alone: bytes  # These still take part in crosses.
    n_classes: int  # 0 for a job without classes.
    stride: int  # A level's weights in all of the job's models lie side by side, in a run of this length.
    has_constant: bool

    @classmethod
    def of(cls, command: Command, text: str) -> "VwJob":
        hashing = checks.choice("Vowpal Wabbit --hash", command.one("hash", "strings"), ("strings", "all"))
        n_classes = max(command.whole_number(name, 0, 0, 2**_MOST_BITS) for name in _ONE_MODEL_PER_CLASS)
        return cls(
            text=text,
            command=command,
            bits=command.whole_number("bit_precision", 18, 1, _MOST_BITS),
            hashes_digits=hashing == "all",
            seed=command.whole_number("hash_seed", 0, 0, 2**32 - 1),
            interactions=tuple(_interaction(name, value) for name in _INTERACTIONS for value in command.values(name)),
            ignored=_letters("".join(command.values("ignore"))),
            kept=_letters("".join(command.values("keep"))) if "keep" in command else None,
            ignored_alone=_letters("".join(command.values("ignore_linear"))),
            n_classes=n_classes,
            stride=_power_of_two(n_classes) * _stride_of_bandit(command),
            has_constant="noconstant" not in command,
        )

    def arguments(self) -> dict[str, Any]:
        """For HashEncoder."""
        scheme = "vw-all" if self.hashes_digits else "vw"
        found = {"n_columns": 2**self.bits, "scheme": scheme, "vw_options": self.text}
        return found | ({"seed": self.seed} if self.seed else {})

    def applied_to(self, plan: Plan, scheme: str = "vw") -> Plan:
        """With the job's crosses, and without what it does not hash. DFtoVW puts every column in one namespace."""
        groups: dict[int, list[str]] = {}
        for name in plan.inputs:
            letter = initial("" if scheme == "vw-dftovw" else namespaces_in(name)[0])
            is_used = letter not in self.ignored if self.kept is None else letter in self.kept
            if is_used and name not in BEFORE_THE_BAR:
                groups.setdefault(letter, []).append(name)
        linear = {name for letter, names in groups.items() if letter not in self.ignored_alone for name in names}
        made = (cross for letters in self._expanded(sorted(groups)) for cross in _crosses(letters, groups))
        crosses = tuple(dict.fromkeys([*plan.crosses, *islice(made, MAX_CROSSES + 1)]))
        if len(crosses) > MAX_CROSSES:
            raise _too_many(f"more crosses of these namespaces than the limit of {MAX_CROSSES:,}")
        if not linear and not crosses:
            raise InputError(f"Vowpal Wabbit's options {quoted(self.text)} leave none of the features to hash.")
        return replace(plan, crosses=crosses, hidden=tuple(name for name in plan.inputs if name not in linear))

    def _expanded(self, present: Sequence[int]) -> list[bytes]:
        """The interactions among the namespaces present, with wildcards filled in."""
        wild = [letter for letter in present if letter <= ord("~")]  # A wildcard passes over other alphabets.
        filled = (one for letters in _without_repeats(self.interactions) for one in _filled(letters, wild))
        some = list(islice(filled, _MOST_FILLINGS + 1))
        if len(some) > _MOST_FILLINGS:
            raise _too_many(f"wildcards with more fillings than the limit of {_MOST_FILLINGS:,}")
        return _without_repeats(letters for letters in some if set(letters) <= set(present))


def _without_repeats(interactions: Iterable[bytes]) -> list[bytes]:
    """Of those with the same letters, the first in alphabetical order is kept. One that repeats a letter is sorted."""
    kept: dict[bytes, bytes] = {}
    for letters in sorted(interactions, key=lambda letters: (len(letters), letters)):
        in_order = bytes(sorted(letters))
        kept.setdefault(in_order, letters if len(set(letters)) == len(letters) else in_order)
    return list(kept.values())


def _filled(letters: bytes, wild: list[int]) -> Iterator[bytes]:
    """Two wildcards take their letters in rising order, and more than two in falling order."""
    n_wildcards = letters.count(_ANY)
    for choice in combinations_with_replacement(wild if n_wildcards == 2 else wild[::-1], n_wildcards):
        chosen = iter(choice)
        yield bytes(next(chosen) if letter == _ANY else letter for letter in letters)


def _crosses(letters: bytes, groups: dict[int, list[str]]) -> Iterator[tuple[str, ...]]:
    """Namespaces with one first letter act as one list, in which each entry meets itself and those after it."""
    runs = [
        islice(combinations_with_replacement(groups[letter], len(list(run))), MAX_CROSSES + 1)
        for letter, run in groupby(letters)
    ]
    return (sum(choice, ()) for choice in product(*runs))


def _too_many(what: str) -> InputError:
    return InputError(f"Vowpal Wabbit's options ask for {what}. Name the interactions that matter.")


def parse_vw_options(text: str) -> VwJob:
    return VwJob.of(Command.read(text), text)


def with_hashing(text: str, n_columns: int, scheme: str, seed: int) -> str:
    """A job's options, changed to hash with this width, scheme and seed. All of its other options stay."""
    job = parse_vw_options(text)
    hashing = "all" if scheme == "vw-all" else "strings"
    settings = [
        ("-b", r"-b\s*|--bit_precision[\s=]+", job.bits, n_columns.bit_length() - 1),
        ("--hash", r"--hash[\s=]+", "all" if job.hashes_digits else "strings", hashing),
        ("--hash_seed", r"--hash_seed[\s=]+", job.seed, seed),
    ]
    for name, spellings, old, new in settings:
        if new != old:
            text, n_found = re.subn(rf"(?<!\S)({spellings})\S+", rf"\g<1>{new}", text)
            if not n_found:  # Before the first option, where no list of values or comment can swallow it.
                text = re.sub(r"(?<!\S)(?=[-#])|$", f" {name} {new} ", text, count=1).strip().replace("  -", " -")
    return text


def _stride_of_bandit(command: Command) -> int:
    """Some kinds of exploration train several policies, and the doubly robust method adds a model of costs to each."""
    bag, cover, rnd = (command.whole_number(name, 0, 0, 2**_MOST_BITS) for name in ("bag", "cover", "rnd"))
    is_doubly_robust = command.one("cb_type") == "dr" or cover > 0
    return _power_of_two(max(bag, cover + 1, rnd + 1)) * (2 if is_doubly_robust else 1)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _letters(text: str) -> bytes:
    r"""An option may spell a byte as \x20."""
    return re.sub(rb"\\+x([0-9a-fA-F]{2})", lambda match: bytes([int(match[1], 16)]), text.encode())


def _interaction(name: str, value: str) -> bytes:
    letters = _letters(value)
    size = _INTERACTIONS[name]
    if len(letters) != (size or max(len(letters), 2)):
        raise InputError(
            f"Vowpal Wabbit's --{name} takes the first letters of {size or 'two or more'} namespaces; "
            f"got {quoted(value)}."
        )
    return letters
