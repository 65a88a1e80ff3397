"""Open a stored encoder, and put off importing scikit-learn until it is needed.

`load` returns a light stand-in that can serve. The first time that it is asked for anything else, it turns into the
real encoder.
"""

import sys
from os import PathLike
from typing import Any, SupportsIndex

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator
from aliaskit.base.wording import quoted
from aliaskit.encoders.serving import Serving, ServingLookup
from aliaskit.encoders.storage.json_file import read_encoder


def load(path: str | PathLike[str]) -> Estimator:
    """Open an encoder that `save` wrote. No code in the file is run.

    scikit-learn is not imported until the encoder is used as a transformer, so `mapping_`, `indices`, `to_sql` and
    `save` work without it.

    Parameters
    ----------
    path : str or path
        A JSON file, gzipped or not.

    Returns
    -------
    HashEncoder, FrequencyAwareEncoder or EffectAwareEncoder
        Fitted.

    Raises
    ------
    InputError
        If the file is damaged, or is in a newer version of the format.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = aliaskit.FrequencyAwareEncoder(3).fit(["oak", "oak", "ash"]).save(f"{folder}/trees.json")
    ...     load(path).indices(["oak", "yew"]).tolist()
    [[0], [2]]
    """
    name, arguments, attributes = read_encoder(path)
    encoder = (_Loaded if name == "HashEncoder" else _LoadedLookup)()
    vars(encoder).update(arguments | attributes, _stored_as=name, _stored_arguments=arguments)
    # A stand-in cannot fool `type`, as in type(encoder)(**params), so it is used only where it spares the import.
    return encoder._become_real() if "sklearn.base" in sys.modules else encoder


class _Loaded(Serving):
    """Has an encoder's attributes and serves. Asked for anything else, it turns into that encoder, in place.

    A transformer must inherit from scikit-learn's classes, and importing those takes longer than all the rest.
    """

    _stored_arguments: dict[str, Any]

    def _arguments(self) -> dict[str, Any]:
        return self._stored_arguments

    def _become_real(self) -> Estimator:
        real = self.__class__
        defaults = vars(real())
        for name in self._stored_arguments.keys() - defaults.keys():
            raise InputError(f"The stored {real.__name__} has the unknown argument {quoted(name)}. Upgrade aliaskit.")
        vars(self).update(defaults | vars(self))  # An argument that is newer than the file has its default.
        vars(object)["__class__"].__set__(self, real)  # Plain assignment would meet the property below.
        del self._stored_as, self._stored_arguments
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this."""
        real: type = getattr(aliaskit, self._stored_as)
        return real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._become_real(), name)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._become_real().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<stored {self._stored_as} of {self.n_columns_:,} columns>"


class _LoadedLookup(_Loaded, ServingLookup):
    pass
