"""The service on loopback: descriptor requests a second, and its memory over 10,000 mixed requests."""

import http.client
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks import large_systems
from precondor.advisor.descriptor import describe
from precondor.advisor.wire import DescriptorMessage
from precondor.matrix.canonical import as_matrix
from tests.running import Service, matrix_market

_CLIENTS = 4


def _send(port: int, requests: list[tuple[str, bytes, int]]) -> list[float]:
    def client(mine: list[tuple[str, bytes, int]]) -> list[float]:
        connection, seconds = http.client.HTTPConnection("127.0.0.1", port), []
        for route, body, status in mine:
            began = time.perf_counter()
            connection.request("POST", route, body)
            response = connection.getresponse()
            response.read()
            seconds.append(time.perf_counter() - began)
            assert response.status == status
        return seconds

    with ThreadPoolExecutor(_CLIENTS) as threads:
        return [each for part in threads.map(client, [requests[k::_CLIENTS] for k in range(_CLIENTS)]) for each in part]


def main() -> None:
    A = large_systems.laplacian(15, 2)
    descriptor = (
        "/v1/recommend/descriptor",
        DescriptorMessage.of(describe(as_matrix(A))).model_dump_json().encode(),
        200,
    )
    uploads = [(route, matrix_market(A), 200) for route in ("/v1/recommend", "/v1/solve", "/v1/image")]
    mixed = [descriptor] * 6 + uploads + [("/v1/recommend", b"nonsense", 422)]
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        _send(service.port, mixed * 20)
        began = time.perf_counter()
        seconds = _send(service.port, [descriptor] * 3000)
        rate, tail = len(seconds) / (time.perf_counter() - began), 1e3 * np.quantile(seconds, 0.99)
        print(f"{rate:.0f} descriptor requests a second from {_CLIENTS} clients; 99th percentile {tail:.1f} ms")
        server, sizes = psutil.Process(service.process.pid), []
        for _ in range(5):
            _send(service.port, mixed * 200)
            sizes.append(sum(process.memory_info().rss for process in (server, *server.children())) >> 20)
        print(f"MiB in the server and its workers after each 2,000 mixed requests: {sizes}")


if __name__ == "__main__":
    main()
