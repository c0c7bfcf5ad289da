"""What `truready run` is told on its command line."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]*)):(?P<port>[0-9]{1,5})")


@dataclass(frozen=True)
class Address:
    """A TCP address. An empty host is every interface."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ADDRESS.fullmatch(text)
        if not match or not 0 < int(match["port"]) < 65536:
            raise ValueError(f"{text!r} is not [HOST]:PORT, as in :15480 or 127.0.0.1:15480")
        return cls(match["v6"] or match["host"], int(match["port"]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Pod:
    name: str
    namespace: str = ""
    uid: str = ""
    revision: str = ""
    hostname: str = ""
    host_network: bool = False
    #: Where kubelet and Services reach it. Empty outside a pod.
    ip: str = ""


@dataclass(frozen=True)
class Settings:
    pod: Pod
    controller: str
    http: Address
    grpc: Address | None
    kubeconfig: str | None
    observe: bool
    state_dir: Path | None = None
    suspend_dir: Path | None = None
