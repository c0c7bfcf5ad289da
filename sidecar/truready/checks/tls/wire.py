"""One TLS handshake with a port of this pod.

It is driven by hand, since asyncio shows no certificate from a handshake that the server ends.
"""

import asyncio
import contextlib
import ssl
from asyncio import StreamReader, StreamWriter

from truready.checks.tls.certificate import Certificate
from truready.runtime.jobs import DEADLINE
from truready.settings import Address

_CHUNK = 16 * 1024
#: For how long the server may take to close its end.
_LINGER = 0.25


async def served_chain(
    address: Address, context: ssl.SSLContext, host: str | None
) -> tuple[Certificate, ...]:
    """Return the server's certificates, its own first."""
    with contextlib.ExitStack() as stack:
        async with asyncio.timeout(DEADLINE):
            reader, writer = await _connect(address)
            stack.callback(writer.close)
            client = _Client(context, host, reader, writer)
            await client.shake()
        chain = client.chain
        await client.leave()
        return chain


async def _connect(address: Address) -> tuple[StreamReader, StreamWriter]:
    """Open a connection to one of the pod's ports.

    Outside a pod there is no host, and either loopback address will do.
    """
    port = address.port
    if address.host:
        return await asyncio.open_connection(address.host, port)
    try:
        return await asyncio.open_connection("127.0.0.1", port)
    except ConnectionRefusedError:
        with contextlib.suppress(OSError):  # the pod may have no IPv6
            return await asyncio.open_connection("::1", port)
        raise


class _Client:
    def __init__(
        self, context: ssl.SSLContext, host: str | None, reader: StreamReader, writer: StreamWriter
    ) -> None:
        self._reader, self._writer = reader, writer
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)

    @property
    def chain(self) -> tuple[Certificate, ...]:
        # The public method comes with Python 3.13.
        served = self._tls._sslobj.get_unverified_chain()  # type: ignore[attr-defined]
        return tuple(
            Certificate.of(ssl.PEM_cert_to_DER_cert(each.public_bytes()), each.get_info())
            for each in served or []
        )

    async def shake(self) -> None:
        """Do the TLS handshake, as far as the server's certificate.

        In TLS 1.2, a server that wants a client's certificate gives up after proving its own.
        """
        is_proven = False
        try:
            while True:
                try:
                    return self._tls.do_handshake()
                except ssl.SSLWantReadError:
                    # A client replies to certificates only once it has accepted them.
                    is_proven |= bool(self._outgoing.pending and self.chain)
                finally:
                    self._writer.write(self._outgoing.read())
                if not (data := await self._reader.read(_CHUNK)):
                    raise ConnectionResetError
                self._incoming.write(data)
        except OSError:
            if not is_proven:
                raise

    async def leave(self) -> None:
        """Close the connection in good order.

        Closing with bytes unread would reset the connection, which a server logs.
        """
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        with contextlib.suppress(OSError):
            self._writer.write(self._outgoing.read())
            async with asyncio.timeout(_LINGER):
                while await self._reader.read(_CHUNK):
                    pass
