"""How each figure of the sidecar's benchmark is taken."""

import re
import socket
import statistics
import time
from pathlib import Path


def probe(port, path):
    """Return the seconds that one request takes on a new connection, and whether it got 200."""
    began = time.perf_counter()
    with socket.socket() as client:
        client.connect(("127.0.0.1", port))
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n".encode())
        head = client.recv(65536)
        while client.recv(65536):
            pass
    return time.perf_counter() - began, head[9:12] == b"200"


def latencies(targets, rounds=30, batch=100):
    """Return each target's median in ms. They take turns, so that all meet the same noise."""
    samples = {name: [] for name in targets}
    for _ in range(rounds):
        for name, target in targets.items():
            found = [probe(*target) for _ in range(batch)]
            assert all(ok for _, ok in found), name
            samples[name] += [seconds for seconds, _ in found]
    return {name: statistics.median(seconds) * 1000 for name, seconds in samples.items()}


def until_first_answer(start):
    """`start()` returns a process with a `port`."""
    began = time.perf_counter()
    with start() as child:
        while True:
            try:
                probe(child.port, "/readyz")
                return time.perf_counter() - began
            except ConnectionError:
                child.require_alive()
                time.sleep(0.005)


def resident_mib(child):
    status = Path(f"/proc/{child.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


def api_requests(sidecar):
    counts = re.findall(
        r"^truready_api_requests_total\S+ (\S+)", sidecar.get("/metrics").text, re.M
    )
    return sum(map(float, counts))
