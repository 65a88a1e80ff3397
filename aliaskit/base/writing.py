"""Write a file so that it appears whole or not at all.

The content goes to a temporary file in the same folder, which then takes the target's name. So a crash or a full disk
never leaves half a report, or half an encoder in place of a good one.
"""

import errno
import secrets
from pathlib import Path

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted


def unwritable(target: Path, error: OSError) -> InputError | OSError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):  # The machine's fault, not the input's.
        return error
    return InputError(
        f"The output path {quoted(str(target))} cannot be written: {error.strerror}. Choose a folder that exists "
        "and that you can write to."
    )


def write_whole(target: Path, content: bytes) -> None:
    final = target.resolve()
    draft = final.with_name(f".aliaskit-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as stream:
            if final.exists():  # A private file stays private.
                draft.chmod(final.stat().st_mode)
            stream.write(content)
        draft.replace(final)
    except OSError as error:
        raise unwritable(target, error) from None
    finally:
        draft.unlink(missing_ok=True)
