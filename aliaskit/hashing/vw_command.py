"""Take apart the command line of a Vowpal Wabbit job, and say what kind each option is. It follows version 9.11.

There are three kinds:

- Modelled: the option changes the columns or the meaning of the labels, and aliaskit does the same.
- Harmless: it moves no column. It sets how the weights are learned, or how the program is run.
- Refused by name: every other one, so that neither a misspelling nor a new reduction can pass unseen.
"""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


MODELLED = _names(
    """
    bit_precision hash hash_seed noconstant quadratic cubic interactions ignore ignore_linear keep
    oaa csoaa multilabel_oaa cb_adf cb_explore_adf csoaa_ldf cb_type bag cover rnd classweight
    """
)
# Harmless options of learning. These alone are passed on when aliaskit trains Vowpal Wabbit, so none may name a file,
# a port or a host.
LEARNING_SWITCHES = _names(
    """
    sgd adaptive adax invariant normalized ftrl pistol coin freegrad restart project svrg bfgs conjugate_gradient
    hessian_on OjaNewton random_weights normal_weights truncated_normal_weights no_bias_regularization holdout_off
    """
)
LEARNING_VALUES = _names(
    """
    loss_function quantile_tau expectile_q min_prediction max_prediction
    learning_rate power_t decay_learning_rate initial_t initial_weight constant random_seed
    l1 l2 sparse_l2 l1_state l2_state passes examples initial_pass_length holdout_period holdout_after early_terminate
    ftrl_alpha ftrl_beta radius fepsilon flipschitz_const stage_size mem termination
    sketch_size epoch_size alpha alpha_inverse learning_rate_cnt normalize random_init
    replay_b replay_b_count replay_m replay_m_count oaa_subsample
    """
)
# Harmless too, but the job's learning cannot be repeated from its rows alone.
UNREPEATABLE = _names("feature_mask input_feature_regularizer testonly active simulation direct")
# Harmless: logs, inputs and outputs, servers, the form of labels and predictions, and what only bandits use.
RUNNING = _names(
    """
    quiet driver_output_off driver_output log_level log_output limit_output version audit progress dry_run help
    ring_size example_queue_limit strict_parse extra_metrics dont_output_best_constant audit_regressor onethread
    span_server unique_id total node span_server_port daemon foreground port num_children pid_file port_file no_daemon
    data cache cache_file kill_cache compressed no_stdin chain_hash predictions raw_predictions sparse_weights
    final_regressor readable_model invert_hash hexfloat_weights predict_only_model save_resume save_per_pass id
    dump_json_weights_experimental dump_json_weights_include_feature_names_experimental
    dump_json_weights_include_extra_online_state_experimental preserve_performance_counters per_model_save_load
    output_feature_regularizer_binary output_feature_regularizer_text
    link binary probabilities scores confidence confidence_after_training top named_labels indexing logistic_min
    logistic_max cs_absolute_loss csoaa_rank replay_c replay_c_count rank_all no_predict clip_p cb_sample
    epsilon first first_only greedify psi nounif softmax lambda regcb regcbopt mellowness cb_min_cost cb_max_cost
    squarecb gamma_scale gamma_exponent elim synthcover synthcoverpsi synthcoversize rnd_alpha rnd_invlambda
    cb_dro cb_dro_alpha cb_dro_tau cb_dro_wmax large_action_space max_actions spanner_c two_pass_svd
    """
)
HARMLESS = LEARNING_SWITCHES | LEARNING_VALUES | UNREPEATABLE | RUNNING
_CROSSING = _names("quadratic cubic interactions")
_HARMLESS_WITHOUT_CROSSES = _names("permutations leave_duplicate_interactions")

_LONG_NAMES = dict(
    pair.split("=")
    for pair in _names(
        """
        a=audit b=bit_precision c=cache C=constant d=data f=final_regressor h=help i=initial_regressor k=kill_cache
        l=learning_rate p=predictions P=progress q=quadratic r=raw_predictions t=testonly
        """
    )
)
_QUOTED = r"""'[^']*'|"[^"]*"|\\."""
_REDIRECTION = rf"(?:(?<!\S)[0-9]|&)?[<>]+&?\s*(?:{_QUOTED}|[^\s|;&<>])+"
_COMMENT = r"(?<!\S)#[^\n]*"


@dataclass(frozen=True)
class Command:
    """For each option, by its long name, the words that follow each use of it."""

    uses: dict[str, list[list[str]]]

    @classmethod
    def of(cls, words: Iterable[str]) -> "Command":
        """From the words that the program receives. An option that is neither modelled nor harmless is refused."""
        uses: dict[str, list[list[str]]] = {}
        values: list[str] = []  # The words before the first option are the program and its data.
        for word in words:
            if word.startswith("--"):
                name, _, attached = word[2:].partition("=")
            elif re.match("-[A-Za-z]", word):
                name, attached = _LONG_NAMES.get(word[1], word[1]), word[2:]
            else:
                values.append(word)
                continue
            values = [attached] if attached else []
            uses.setdefault(name, []).append(values)
        for name in uses:
            is_idle = name in _HARMLESS_WITHOUT_CROSSES and not uses.keys() & _CROSSING
            if name not in MODELLED | HARMLESS and not is_idle:
                raise _refused(name)
        return cls(uses)

    @classmethod
    def read(cls, text: str) -> "Command":
        """From the options as they are typed in a shell."""
        if not isinstance(text, str):
            raise InputError(f"Vowpal Wabbit's options must be text, such as '-b 18 -q ua'; got {type(text).__name__}.")
        try:
            words = shlex.split(_without_shell_syntax(_on_one_line(text)))
        except ValueError as error:
            cause = error if isinstance(error, InputError) else "a quotation mark or a backslash is left open."
            raise InputError(f"Vowpal Wabbit's options {quoted(text)} cannot be read: {cause}") from None
        return cls.of(words)

    def __contains__(self, name: str) -> bool:
        return name in self.uses

    def values(self, name: str) -> list[str]:
        """Of an option that takes several."""
        uses = self.uses.get(name, [])
        if not all(uses):
            raise InputError(f"Vowpal Wabbit's --{name} needs a value.")
        return [value for values in uses for value in values]

    def one(self, name: str, default: str = "") -> str:
        """The value of an option that takes one. Any further words are the names of data files."""
        if not self.values(name):
            return default
        first, *others = dict.fromkeys(values[0] for values in self.uses[name])
        if others:
            raise InputError(f"Vowpal Wabbit's --{name} is both {quoted(first)} and {quoted(others[0])}. Give it once.")
        return first

    def whole_number(self, name: str, default: int, least: int, most: int) -> int:
        text = self.one(name, str(default))
        if not (re.fullmatch("[0-9]{1,12}", text) and least <= int(text) <= most):
            raise InputError(
                f"Vowpal Wabbit's --{name} must be a whole number from {least} to {most:,} here; got {quoted(text)}."
            )
        return int(text)


def _on_one_line(text: str) -> str:
    r"""A byte that is spelled as \x20 keeps its backslash, whether or not it was quoted for the shell."""
    return re.sub(r"(?<!\\)\\(?=x[0-9a-fA-F]{2})", r"\\\\", re.sub(r"\\\r?\n", " ", text))


def options_from_0_2(text: str) -> str:
    """The options in an audit that 0.2 stored, which took the shell's syntax for values and ignored --sort_features."""
    if not re.search(r"[|;&<>$`#]|--sort_features", text):
        return text
    return shlex.join(word for word in shlex.split(_on_one_line(text)) if word != "--sort_features")


def _without_shell_syntax(text: str) -> str:
    """Less its redirections and comments, which the program never sees. What else a shell acts on is refused."""
    text = re.sub(rf"({_QUOTED})|{_REDIRECTION}|{_COMMENT}", lambda match: match[1] or " ", text)
    for match in re.finditer(rf"{_QUOTED}|[|;&<>$`]", text):
        has_variable = re.match(r'".*\$[\w{(]', match[0])  # Double quotes do not stop a shell from filling these in.
        if len(match[0]) == 1 or has_variable:
            raise InputError(
                f"they hold the shell's {quoted('$' if has_variable else match[0])}. Pass the options of the vw "
                "command alone, with any variables filled in. Put a namespace with such a name in single quotes."
            )
    return text


def _refused(name: str) -> InputError:
    if name == "initial_regressor":
        return InputError(
            "Vowpal Wabbit's -i (--initial_regressor) takes the hashing options from a model file. Pass the options "
            "that made that model instead."
        )
    spelled = f"-{name}" if len(name) == 1 else f"--{name}"
    return InputError(
        f"Vowpal Wabbit's option {quoted(spelled)} is not modelled, so aliaskit cannot tell which columns this job "
        "writes. Unless the option is misspelled, this job cannot be audited."
    )
