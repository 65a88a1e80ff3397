"""Definitions for a reader who does not know the field's terms.

The terms are listed in templates/glossary.toml. While a page is written, each term in its sentences, tables and
figures becomes a link, and the page ends with the definitions of those terms alone.
"""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files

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


_DEFINITIONS = tomllib.loads(files("aliaskit.reporting").joinpath("templates/glossary.toml").read_text("utf-8"))
TERMS = [Term(name, **fields) for name, fields in _DEFINITIONS.items()]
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
        """Links for texts that cannot hold any, such as a figure's labels. Terms linked earlier are left out."""
        return [self._link(term, match[0]) for term, match in _first_mentions(texts).items() if term not in self._used]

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
