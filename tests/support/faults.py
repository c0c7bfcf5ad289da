"""Faults of the controller, of the sidecar's clients, and of its machine."""

import asyncio
import contextlib
import os
import signal
import socket
import sys

import grpc
from aiohttp import web
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.support.servers import Site, StockHealth, WithoutWatch

#: The detection times that docs/reference.md states.
CHANGE, FREEZE, PAGE = 2, 10, 6

_CONTROLLER = """
import sys
from truready_controller import Phases
with Phases("a", "b") as phases:
    for line in sys.stdin:
        verb, name = line.split()
        getattr(phases, verb)(name)
        print(flush=True)
"""


class Controller:
    """Each fault begins and ends with a healthy controller."""

    FAULTS = ("kill", "freeze", "flap", "not_grpc", "without_watch", "endless_body")

    def __init__(self, address, oracle, random):
        self._address, self._oracle, self._random = address, oracle, random
        self._process = None
        self._dribbles = False

    async def serve_page(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            while self._dribbles:
                await response.write(b"x" * 4096)
                await asyncio.sleep(self._random.choice([0.001, 0.05]))
            await response.write(b"fine")
        return response

    async def start(self):
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", _CONTROLLER),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"TRUREADY_CONTROLLER": self._address},
        )
        await self._tell("done a")
        await self._oracle.hold()
        await self._heal(self._tell("done b"))

    async def end(self, cause="kill"):
        self._oracle.now(cause, None)
        if self._process and self._process.returncode is None:
            self._process.kill()
            await self._process.wait()
        self._oracle.now(cause, False, CHANGE)

    async def kill(self):
        await self.end()
        await self.start()

    async def freeze(self):
        self._oracle.now("freeze", None)
        self._process.send_signal(signal.SIGSTOP)
        self._oracle.now("freeze", False, FREEZE)
        await self._oracle.hold()
        self._oracle.now("thaw", None)
        self._process.send_signal(signal.SIGCONT)
        await self._heal(self._tell("done a"))

    async def flap(self):
        self._oracle.now("flap", None)
        for _ in range(self._random.randrange(200)):
            await self._tell(f"{self._random.choice(['done', 'reset'])} b")
        await self._tell("reset b")
        self._oracle.now("flap", False, CHANGE)
        await self._oracle.hold()
        await self._heal(self._tell("done b"))

    async def not_grpc(self):
        await self.end("not gRPC")
        site = Site({}, int(self._address.rpartition(":")[2])).__enter__()
        await self._oracle.hold()
        await asyncio.to_thread(site.__exit__)
        await self.start()

    async def without_watch(self):
        await self.end("without Watch")
        with StockHealth(self._address, WithoutWatch).set("a") as server:
            await self._heal(asyncio.to_thread(server.set, "b"))
            self._oracle.now("without Watch", None)
            server.set("b", "NOT_SERVING")
            self._oracle.now("without Watch", False, CHANGE)
            await self._oracle.hold()
        await self.start()

    async def endless_body(self):
        self._dribbles = True
        self._oracle.now("endless body", False, PAGE)
        await self._oracle.hold()
        self._oracle.now("endless body", None)
        self._dribbles = False
        await self._heal(asyncio.sleep(0), PAGE)

    async def _heal(self, step, detection=CHANGE):
        self._oracle.now("healthy", None)
        await step
        self._oracle.now("healthy", True, detection)
        await self._oracle.hold(self._random.uniform(0.5, 2))

    async def _tell(self, command):
        self._process.stdin.write(f"{command}\n".encode())
        await self._process.stdout.readline()


@contextlib.asynccontextmanager
async def connections(port, count, text=b""):
    """Open that many, send each the text, and leave them."""
    streams = []
    try:
        for _ in range(count):
            streams.append(await asyncio.open_connection("127.0.0.1", port))
            streams[-1][1].write(text)
        yield [reader for reader, _ in streams]
    finally:
        for _, writer in streams:
            writer.transport.abort()


@contextlib.asynccontextmanager
async def deaf_clients(port, count, text):
    """Each sends as much of the text as it can, and reads nothing."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            peer = stack.enter_context(socket.socket())
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            peer.setblocking(False)
            await asyncio.get_running_loop().sock_connect(peer, ("127.0.0.1", port))
            with contextlib.suppress(ConnectionError):
                peer.send(text)
        yield


@contextlib.asynccontextmanager
async def watches(address, count):
    async with grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        streams = [HealthStub(channel).Watch(HealthCheckRequest()) for _ in range(count)]
        yield await asyncio.gather(*(stream.read() for stream in streams), return_exceptions=True)


@contextlib.asynccontextmanager
async def starving(process):
    """Let the process run for a tenth of the time, as a tight CPU limit would."""

    async def throttle():
        while True:
            process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(0.18)
            process.send_signal(signal.SIGCONT)
            await asyncio.sleep(0.02)

    task = asyncio.create_task(throttle())
    try:
        yield
    finally:
        task.cancel()
        process.send_signal(signal.SIGCONT)


@contextlib.asynccontextmanager
async def jumping(clock_file, seconds):
    """libfaketime reads the wall clock's offset from the file."""
    clock_file.write_text(f"{seconds:+d}")
    yield
