"""One clear error for whatever a decoder raises on bad bytes."""

import contextlib
from collections.abc import Iterator

from beta_darts_jax.errors import UserError


@contextlib.contextmanager
def explained(complaint: str, remedy: str = "get a complete copy") -> Iterator[None]:
    """Decoders document a few exceptions, and raise nearly any."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(":.")
        if isinstance(error, OSError) and error.strerror:
            cause = error.strerror
        elif not cause or isinstance(error, KeyError):
            cause = repr(error)
        raise UserError(f"{complaint} ({cause:.120}); {remedy}.") from error
