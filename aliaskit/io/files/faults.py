"""Turn the errors of the libraries that read files into messages with a cause and a remedy.

A fault of the file is bad input. A fault of the machine, such as a full disk, is not, and has another exit status.
"""

import csv
import errno
import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import printable

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OTHER_MACHINE_FAULTS = (errno.EMFILE, errno.ENFILE, errno.EIO, errno.ENOMEM)
# zipfile raises RuntimeError for an archive that is encrypted, or packed by a method that it lacks.
_PACKING_ERRORS = (EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
_FILE_ERRORS = (OSError, csv.Error, duckdb.Error, pa.ArrowException, *_PACKING_ERRORS)


@contextmanager
def explained(
    where: str, form: str, encoding: str = "utf-8", errors: tuple[type[Exception], ...] = _FILE_ERRORS
) -> Iterator[None]:
    """Raise InputError if the file at `where` is to blame, and OSError or MemoryError if the machine is.

    `form` is what the file is being read as, such as "Parquet".
    """
    try:
        yield
    except (duckdb.OutOfMemoryException, MemoryError) as error:
        raise MemoryError(_cause(error)) from None
    except UnicodeDecodeError:
        raise not_text(where, encoding) from None
    except errors as error:
        # DuckDB and Arrow pass on the system's words but not its number.
        for number in (*_NO_ROOM, *_OTHER_MACHINE_FAULTS):
            if isinstance(error, OSError | duckdb.OperationalError) and os.strerror(number) in str(error):
                raise _machine_fault(number) from None
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
            raise InputError(f"{where} cannot be read: {error.strerror}. Check its path and permissions.") from None
        raise InputError(
            f"{where} cannot be read as {form}. It is damaged, cut short or in another format, so save it again. "
            f"The reader reported: {_cause(error)}"
        ) from None


def not_text(where: str, encoding: str) -> InputError:
    return InputError(
        f"{where} is not {encoding} text. Name its encoding with {option('encoding')}, such as cp1252 or utf-16."
    )


def _machine_fault(number: int) -> OSError:
    cause = os.strerror(number)
    if number in _NO_ROOM:
        cause += f" in the temporary folder {tempfile.gettempdir()}. Make room, or set TMPDIR to a larger folder"
    return OSError(number, cause)


def _cause(error: BaseException) -> str:
    """DuckDB goes on to suggest its own options, which users cannot set here."""
    cause = re.split("Possible|\n\n|Try ", re.sub(r'^.*? Error: | in file "[^"]*"', "", str(error)))[0]
    cause = re.sub(r"at byte [0-9]+ in (line|record)(/value)?", r"near \1", cause)  # Its count can be out by one.
    return printable(" ".join(cause.split()), 400)
