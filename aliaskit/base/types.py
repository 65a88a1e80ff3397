"""Names for the types that cross module boundaries."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy.typing as npt

if TYPE_CHECKING:
    from scipy import sparse

Array: TypeAlias = npt.NDArray[Any]
Sparse: TypeAlias = "sparse.csr_array[Any]"

# These come from libraries that share no base class and that aliaskit does not import.
Frame: TypeAlias = Any  # A pandas frame, a frame that narwhals reads, an array, a dict of columns or a list.
Column: TypeAlias = Any  # One column of a Frame: a pandas Series, a NumPy array or an Arrow array.
Output: TypeAlias = Any  # What a transformer returns: a sparse matrix, an array or a frame.
Estimator: TypeAlias = Any  # An object that follows scikit-learn's conventions.
Word: TypeAlias = Any  # An integer of a fixed width, inside a kernel.
