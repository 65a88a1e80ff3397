"""What the options of a Vowpal Wabbit job mean for its hashing. They follow version 9.11."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, groupby, islice, product
from typing import Any

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.data.namespaces import LABEL, WEIGHT, initial, namespaces_in
from aliaskit.data.plan import MAX_CROSSES, Plan

_ANY = ord(":")
_MOST_BITS = 30
_MOST_FILLINGS = 100_000
_SHORT = {"b": "bit_precision", "q": "quadratic", "i": "initial_regressor"}
_HARMLESS_SHORT = "acdfhklprtCP"
_INTERACTIONS = {"quadratic": 2, "cubic": 3, "interactions": None}  # The namespaces that each names.
_ONE_MODEL_A_CLASS = ("oaa", "csoaa", "multilabel_oaa")
_MODELLED = {
    *("bit_precision", "hash", "hash_seed", "ignore", "ignore_linear", "keep", "noconstant"),
    *_INTERACTIONS,
    *_ONE_MODEL_A_CLASS,
}
# These change which crosses are made, or the order within them, and nothing else.
_HARMLESS_WITHOUT_CROSSES = {"permutations", "leave_duplicate_interactions", "sort_features"}
# Any option that is in none of these sets is refused, so a misspelling or a new reduction cannot pass unseen.
_HARMLESS = set(
    """
    quiet driver_output_off driver_output log_level log_output limit_output version audit progress dry_run help
    ring_size example_queue_limit strict_parse extra_metrics dont_output_best_constant audit_regressor random_seed
    span_server unique_id total node span_server_port daemon foreground port num_children pid_file port_file no_daemon
    data cache cache_file kill_cache compressed no_stdin chain_hash predictions raw_predictions
    initial_weight random_weights normal_weights truncated_normal_weights sparse_weights input_feature_regularizer
    constant testonly holdout_off holdout_period holdout_after early_terminate passes initial_pass_length examples
    min_prediction max_prediction loss_function quantile_tau expectile_q logistic_min logistic_max link binary
    l1 l2 no_bias_regularization named_labels classweight learning_rate power_t decay_learning_rate initial_t
    final_regressor readable_model invert_hash hexfloat_weights predict_only_model save_resume save_per_pass id
    dump_json_weights_experimental dump_json_weights_include_feature_names_experimental feature_mask
    dump_json_weights_include_extra_online_state_experimental preserve_performance_counters per_model_save_load
    output_feature_regularizer_binary output_feature_regularizer_text
    sgd adaptive adax invariant normalized sparse_l2 l1_state l2_state
    ftrl pistol coin ftrl_alpha ftrl_beta freegrad restart project radius fepsilon flipschitz_const svrg stage_size
    bfgs conjugate_gradient hessian_on mem termination
    OjaNewton sketch_size epoch_size alpha alpha_inverse learning_rate_cnt normalize random_init
    active simulation direct mellowness confidence confidence_after_training top
    replay_b replay_b_count replay_c replay_c_count replay_m replay_m_count
    oaa_subsample probabilities scores indexing cs_absolute_loss
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class VwJob:
    """Options pick namespaces by their first byte, which is what `interactions` and the sets hold."""

    text: str
    bits: int
    hashes_digits: bool
    seed: int
    interactions: tuple[bytes, ...]
    ignored: bytes
    kept: bytes | None
    ignored_alone: bytes  # These still take part in crosses.
    n_classes: int  # 0 for a job with one model.
    has_constant: bool

    @property
    def stride(self) -> int:
        """A level's weights for all classes lie side by side, in a run whose length is a power of two."""
        return 1 << max(self.n_classes - 1, 0).bit_length()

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
            if is_used and name not in (LABEL, WEIGHT):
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
    given = _options(text)
    interactions = tuple(_interaction(name, value) for name in _INTERACTIONS for value in _values(given, name))
    for name in given:
        if name not in _MODELLED | _HARMLESS | (set() if interactions else _HARMLESS_WITHOUT_CROSSES):
            raise _not_modelled(name)
    hashing = checks.choice("Vowpal Wabbit --hash", _one(given, "hash", "strings"), ("strings", "all"))
    return VwJob(
        text=text,
        bits=_whole(given, "bit_precision", 18, 1, _MOST_BITS),
        hashes_digits=hashing == "all",
        seed=_whole(given, "hash_seed", 0, 0, 2**32 - 1),
        interactions=interactions,
        ignored=_letters("".join(_values(given, "ignore"))),
        kept=_letters("".join(_values(given, "keep"))) if "keep" in given else None,
        ignored_alone=_letters("".join(_values(given, "ignore_linear"))),
        n_classes=max(_whole(given, name, 0, 0, 2**_MOST_BITS) for name in _ONE_MODEL_A_CLASS),
        has_constant="noconstant" not in given,
    )


def _options(text: str) -> dict[str, list[list[str]]]:
    """For each option, by its long name, the words that follow each use of it."""
    if not isinstance(text, str):
        raise InputError(f"Vowpal Wabbit's options must be text, such as '-b 18 -q ua'; got {type(text).__name__}.")
    try:
        words = shlex.split(re.sub(r"\\(?=x[0-9a-fA-F]{2})", r"\\\\", text.replace("\\\n", " ")))
    except ValueError as error:
        raise InputError(f"Vowpal Wabbit's options {quoted(text)} cannot be read: {error}.") from None
    given: dict[str, list[list[str]]] = {}
    values: list[str] = []  # The words before the first option are the program and its data.
    for word in words:
        if word.startswith("--"):
            name, _, attached = word[2:].partition("=")
        elif re.match("-[A-Za-z]", word):
            name = "quiet" if word[1] in _HARMLESS_SHORT else _SHORT.get(word[1], word[1])
            attached = word[2:]
        else:
            values.append(word)
            continue
        values = [attached] if attached else []
        given.setdefault(name, []).append(values)
    return given


def _values(given: dict[str, list[list[str]]], name: str) -> list[str]:
    uses = given.get(name, [])
    if not all(uses):
        raise InputError(f"Vowpal Wabbit's --{name} needs a value.")
    return [value for values in uses for value in values]


def _one(given: dict[str, list[list[str]]], name: str, default: str) -> str:
    if not _values(given, name):
        return default
    first, *others = dict.fromkeys(values[0] for values in given[name])
    if others:
        raise InputError(f"Vowpal Wabbit's --{name} is both {quoted(first)} and {quoted(others[0])}. Give it once.")
    return first


def _whole(given: dict[str, list[list[str]]], name: str, default: int, least: int, most: int) -> int:
    text = _one(given, name, str(default))
    if not (re.fullmatch("[0-9]{1,12}", text) and least <= int(text) <= most):
        raise InputError(
            f"Vowpal Wabbit's --{name} must be a whole number from {least} to {most:,} here; got {quoted(text)}."
        )
    return int(text)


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


def _not_modelled(name: str) -> InputError:
    if name == "initial_regressor":
        return InputError(
            "Vowpal Wabbit's -i (--initial_regressor) takes the hashing options from a model file. Pass the options "
            "that made that model instead."
        )
    spelled = f"-{name}" if len(name) == 1 else f"--{name}"
    return InputError(
        f"Vowpal Wabbit's option {quoted(spelled)} is not modelled: it changes which columns are written, or is "
        "unknown. Leave it out to audit the job without it."
    )
