"""Real processes and servers, on loopback."""

import contextlib
import http.server
import io
import os
import socket
import subprocess
import sys
import threading
import time

import httpx
from scipy.io import mmwrite

COMMAND = [sys.executable, "-m", "precondor_cli"]


def precondor_command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def in_this_process(*arguments):
    """What the command prints. Each process of its own would take seconds to import TensorFlow."""
    from typer.testing import CliRunner

    from precondor_cli.app import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def matrix_market(A, **options):
    file = io.BytesIO()
    mmwrite(file, A, **options)
    return file.getvalue()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def web_server(answer):
    """`answer(handler)` writes the reply to every request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.suppress(ConnectionError):
                answer(self)

        do_POST = do_GET

        def reply(self, status, body=b"", **headers):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Service:
    def __init__(self, folder, *arguments, **options):
        self.port, self.log, self.uploads = free_port(), folder / "service.log", folder / "uploads"
        self.url = f"http://127.0.0.1:{self.port}"
        self.uploads.mkdir()
        with self.log.open("w") as log:
            command = [*COMMAND, "serve", "--port", str(self.port), *map(str, arguments)]
            self.process = subprocess.Popen(
                command, stderr=log, env=os.environ | {"TMPDIR": str(self.uploads)}, **options
            )
        self.client = httpx.Client(base_url=self.url, timeout=200, trust_env=False)

    def _is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(httpx.TransportError):
            return self.client.get("/healthz").is_success

    def jobs(self):
        lines = self.client.get("/metrics").text.splitlines()
        return float(next(line for line in lines if line.startswith("precondor_jobs")).split()[1])

    def __enter__(self):
        wait_until(self._is_up)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        self.process.wait(60)
