"""The terms that a page defines, and the links to them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from markupsafe import Markup, escape


@dataclass(frozen=True)
class Term:
    """`pattern` finds the term in our own sentences and headers."""

    name: str
    pattern: str
    meaning: str

    @property
    def anchor(self) -> str:
        return "term-" + re.sub(r"\W+", "-", self.name.lower())


# Where two patterns match at one place, the earlier wins.
TERMS = (
    Term(
        "Feature, level, column",
        r"categories",
        "A feature is an input, such as city. A level is one of its values. A column is one of the encoder's outputs, "
        "counted from 0. A cross, such as city*shop, is a feature whose levels are combinations of others'.",
    ),
    Term(
        "Aliased, identical",
        r"aliased|identical",
        "A level is aliased if it has no column to itself, whatever the signs. It is identical to another if both have "
        "the same columns and signs. A term of a model is aliased if other terms add up to it.",
    ),
    Term(
        "One-hot",
        r"one-hot",
        "A column for every level, also called full dummy coding, and 'reference' in a result's own tables.",
    ),
    Term(
        "Gain kept",
        r"gain kept",
        "An encoder's gain as a share of one-hot's. It is 100% less gain lost, and over 100% beats one-hot.",
    ),
    Term(
        "Gain, gain lost",
        r"gain lost|gains?",
        "Gain is how much a model's held-out score rises when it is given the features. Gain lost is the share of "
        "one-hot's gain that an encoding gives up. It is measured with an outcome, and forecast from counts without. "
        "In a table of features or columns, it is split between them.",
    ),
    Term(
        "Held-out score",
        r"held-out(?: score)?",
        "R², or the share of deviance explained, on rows that the model was not trained on. Higher is better, as it "
        "is for AUC. Lower is better for log loss and RMSE.",
    ),
    Term(
        "Ridge",
        r"ridge|penalised|penalty",
        "A linear model with a penalty that shrinks coefficients toward zero, those of rare levels most.",
    ),
    Term(
        "Signal lost, mixing",
        r"signal lost|mixing|mixed",
        "The share of a row's column that belongs to other levels, averaged over rows. It says how mixed a feature is. "
        "A model often loses less, since some features carry little and others make up for them.",
    ),
    Term(
        "Ideal hash, floor",
        r"ideal hash|closed forms?|floor",
        "An ideal hash picks each level's column at random, and closed forms give its figures exactly. The floor is "
        "the least signal lost by any way of giving each level one column.",
    ),
    Term(
        "Binary and signed hash",
        r"(?:binary|signed)[- ]hash",
        "A binary hash writes 1 to a level's column. A signed one writes +1 or −1, chosen by the level's text.",
    ),
    Term(
        "Several hashes",
        r"(?:three|several|\d+) hashes",
        "Each level writes to several columns, so it rarely shares all of them. That needs no stored table.",
    ),
    Term(
        "Frequency-aware",
        r"frequency-aware|most frequent levels(?= their)",
        "The most frequent levels of all features get columns of their own, and the rare ones share the rest.",
    ),
    Term(
        "Effect-aware",
        r"effect-aware|group levels by their effect",
        "Levels with like effects on the outcome share a column. It predicts well in few columns, but its "
        "coefficients are not for inference.",
    ),
    Term(
        "Pooled",
        r"pooled|pools",
        "Each feature keeps columns for its most frequent levels, and all its other levels share one.",
    ),
    Term(
        "Target encoding",
        r"target encoding|^target$|target(?= keeps)",
        "One column a feature, holding each level's mean outcome, which is worked out on other rows.",
    ),
    Term("Ordinal", r"ordinal", "One column a feature, holding each level's number in alphabetical order."),
    Term(
        "Stored table",
        r"stored table",
        "A list of levels and their columns, which must be saved with the model. A hash needs none.",
    ),
    Term(
        "Swamping",
        r"swamp(?:ing|s|ed)?",
        "One level has at least three times the weight of a partner in its column, which then mostly gets its effect.",
    ),
    Term("Cancellation", r"cancellation", "Levels in one column pull in opposite ways, so its coefficient is small."),
    Term(
        "Occurrences, weight",
        r"occurrences?|(?<=their )weight|(?<=its )weight|weight(?= aliased)",
        "An occurrence is one level in one row. A row has one for each feature, and more for a list or a text. Weight "
        "is the sum of a level's squared values, such as TF-IDF's, times its rows' weights.",
    ),
    Term(
        "Unseen, Good-Turing",
        r"unseen|good-turing",
        "An unseen level was not in the training rows. Good and Turing's estimate of how often one will come is the "
        "share of occurrences whose level was seen just once.",
    ),
    Term(
        "Covariate, shift, bias",
        r"covariates?|shift|biased|^bias$",
        "A covariate is an input that is not hashed. Shift is its coefficient as encoded minus that under one-hot. "
        "Bias is the same difference for a level's effect.",
    ),
    Term(
        "Typical move, typical effect",
        r"typical (?:move|effect)",
        "The standard deviation over rows of what a covariate's shifts, or its coefficients, add to the prediction.",
    ),
    Term(
        "Beyond noise: SE, p, q",
        r"(?:beyond|within) noise|standard errors?|^SE\b|^[pq]$",
        "SE is the standard error, and a gap under two of them may be noise. A small p means that noise is an unlikely "
        "cause. q is p adjusted for testing many things, and a shift or a bias is beyond noise if it is under 0.05.",
    ),
    Term(
        "Term, degrees of freedom",
        r"degrees of freedom|estimable|^term$",
        "A term is a variable or an interaction in a model, and its degrees of freedom are its columns. Those that "
        "earlier columns do not already add up to are estimable.",
    ),
    Term("Rank", r"rank", "The number of independent columns, and so of coefficients that a fit can have."),
    Term(
        "Variance inflation",
        r"(?:variance )?inflation",
        "How many times larger the variance of a term's coefficients is than if it were uncorrelated with the other "
        "terms, in Fox and Monette's generalised form. SE inflation is the same on the scale of one standard error.",
    ),
)
# Users' names and levels stand in quotes or before =', and are never linked.
_QUOTED = r"\w+='[^']*'|(?<!\w)'[^']*'"
_ANY_TERM = re.compile("|".join([_QUOTED, *(rf"(?<![\w-])({term.pattern})(?![\w-])" for term in TERMS)]), re.IGNORECASE)


@dataclass
class Glossary:
    """Links terms as a page is written, and remembers which it must then define."""

    _used: set[Term] = field(default_factory=set)

    @property
    def used(self) -> list[Term]:
        return [term for term in TERMS if term in self._used]

    def linked(self, text: str) -> Markup:
        """The text as HTML, with a link on the first mention of each term."""
        html = Markup()
        end = 0
        for term, match in _first_mentions([text]).items():
            html += escape(text[end : match.start()]) + self._link(term, match[0])
            end = match.end()
        return html + escape(text[end:])

    def links(self, texts: Iterable[str]) -> list[Markup]:
        """The terms of texts that cannot hold links themselves, such as headers that sort."""
        return [self._link(term, match[0]) for term, match in _first_mentions(texts).items()]

    def _link(self, term: Term, text: str) -> Markup:
        self._used.add(term)
        return Markup('<a class="term" href="#{}">{}</a>').format(term.anchor, text)


def _first_mentions(texts: Iterable[str]) -> dict[Term, re.Match[str]]:
    found: dict[Term, re.Match[str]] = {}
    for text in texts:
        for match in _ANY_TERM.finditer(text):
            if match.lastindex:
                found.setdefault(TERMS[match.lastindex - 1], match)
    return found
