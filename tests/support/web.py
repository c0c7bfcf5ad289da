"""One HTTP request, on a new connection."""

import contextlib
import http.client
import json
import ssl
from dataclasses import dataclass


@dataclass(frozen=True)
class Answer:
    #: 0 if nothing answered.
    status: int
    text: str

    def json(self):
        assert self.status == 200, self
        return json.loads(self.text)

    def fails_with(self, *texts):
        assert self.status == 503, self
        assert all(text in self.text for text in texts), self.text
        return True

    def passes(self):
        assert self.status == 200, self.text
        return True


_UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_UNVERIFIED.check_hostname, _UNVERIFIED.verify_mode = False, ssl.CERT_NONE


def fetch(host, port, path, tls=False):
    if tls:
        connection = http.client.HTTPSConnection(host, port, timeout=30, context=_UNVERIFIED)
    else:
        connection = http.client.HTTPConnection(host, port, timeout=30)
    with contextlib.closing(connection):
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return Answer(response.status, response.read().decode())
        except OSError as error:
            return Answer(0, str(error))
