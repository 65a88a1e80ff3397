"""Statistical aliasing analysis for hashed features. Public names are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aliaskit.analysis.audit.api import audit as audit
    from aliaskit.analysis.audit.result import Audit as Audit
    from aliaskit.analysis.audit.seeds import SeedChoice as SeedChoice
    from aliaskit.analysis.audit.sizing import Recommendation as Recommendation
    from aliaskit.analysis.audit.sizing import TableSizes as TableSizes
    from aliaskit.analysis.compare.api import compare as compare
    from aliaskit.analysis.compare.result import Comparison as Comparison
    from aliaskit.analysis.effects.api import effects as effects
    from aliaskit.analysis.effects.result import Effects as Effects
    from aliaskit.analysis.records import Advice as Advice
    from aliaskit.analysis.simulation import Curves as Curves
    from aliaskit.analysis.simulation import collision_curves as collision_curves
    from aliaskit.analysis.structure.api import alias_structure as alias_structure
    from aliaskit.analysis.structure.result import AliasStructure as AliasStructure
    from aliaskit.base.errors import InputError as InputError
    from aliaskit.encoders.effect_aware import EffectAwareEncoder as EffectAwareEncoder
    from aliaskit.encoders.frequency_aware import FrequencyAwareEncoder as FrequencyAwareEncoder
    from aliaskit.encoders.hashed import HashEncoder as HashEncoder
    from aliaskit.encoders.storage.loading import load as load
    from aliaskit.io.counts import from_counts as from_counts
    from aliaskit.io.files.vw import read_vw as read_vw
    from aliaskit.measures.ideal import columns_needed as columns_needed
    from aliaskit.measures.ideal import expected_aliasing as expected_aliasing
    from aliaskit.migrations import load_pickle as load_pickle
    from aliaskit.reporting.page import write_report as write_report

__version__ = "0.3.0"

_HOMES = {
    "AliasStructure": "analysis.structure.result",
    "Audit": "analysis.audit.result",
    "Comparison": "analysis.compare.result",
    "Curves": "analysis.simulation",
    "EffectAwareEncoder": "encoders.effect_aware",
    "Effects": "analysis.effects.result",
    "FrequencyAwareEncoder": "encoders.frequency_aware",
    "HashEncoder": "encoders.hashed",
    "InputError": "base.errors",
    "alias_structure": "analysis.structure.api",
    "audit": "analysis.audit.api",
    "collision_curves": "analysis.simulation",
    "columns_needed": "measures.ideal",
    "compare": "analysis.compare.api",
    "effects": "analysis.effects.api",
    "expected_aliasing": "measures.ideal",
    "load": "encoders.storage.loading",
    "from_counts": "io.counts",
    "load_pickle": "migrations",
    "Advice": "analysis.records",
    "Recommendation": "analysis.audit.sizing",
    "SeedChoice": "analysis.audit.seeds",
    "TableSizes": "analysis.audit.sizing",
    "read_vw": "io.files.vw",
    "write_report": "reporting.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'aliaskit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"aliaskit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
