"""One HTTP request, on a new connection."""

import contextlib
import http.client
import json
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


def fetch(host, port, path, timeout=30):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=timeout)) as connection:
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return Answer(response.status, response.read().decode())
        except OSError as error:
            return Answer(0, str(error))
