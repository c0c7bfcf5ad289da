"""Real servers that stand where a controller would."""

import secrets
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from truready.envtest.processes import Child


class StockHealth:
    """grpcio-health-checking's server, as a controller without the library would run it."""

    def __init__(self, address, servicer=health.HealthServicer):
        self._health = servicer() if servicer else None
        self.server = grpc.server(ThreadPoolExecutor(8))
        if servicer:
            health_pb2_grpc.add_HealthServicer_to_server(self._health, self.server)
        self.server.add_insecure_port(address)

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop(None).wait()

    def set(self, name, status="SERVING"):
        self._health.set(name, health_pb2.HealthCheckResponse.ServingStatus.Value(status))
        return self


class WithoutWatch(health.HealthServicer):
    def Watch(self, request, context, send_response_callback=None):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "")


class Site:
    """An HTTP server. `pages` maps a path to a status, a body and, optionally, headers."""

    def __init__(self, pages, port=0, tls=None, host="127.0.0.1"):
        self.pages = pages
        self.requests = []
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                site.requests.append(self.headers)
                status, body, *headers = site.pages.get(self.path, (404, ""))
                self.send_response(status)
                for name, value in dict(*headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            def do_POST(self):
                self.do_GET()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((host, port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def script(folder, source, **env):
    """Run Python source as a process of its own."""
    log = folder / f"script-{secrets.token_hex(3)}.log"
    return Child(log, sys.executable, "-uc", textwrap.dedent(source), env=env)
