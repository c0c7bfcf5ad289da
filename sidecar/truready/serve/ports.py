"""The message for a port that cannot be had."""

import contextlib
import errno
from collections.abc import Iterator

from truready.errors import InputError
from truready.settings import Address


@contextlib.contextmanager
def port_errors(flag: str, address: Address) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror or error
        raise InputError(f"cannot listen on {address}: {cause}; set another with {flag}") from error
