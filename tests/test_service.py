"""A real server, with real workers."""

import dataclasses
import gzip
import io
import json
import re
import resource
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
import scipy.sparse
from fastapi import HTTPException
from PIL import Image

import precondor
from precondor.advisor.descriptor import describe
from precondor.advisor.wire import DescriptorMessage
from precondor.files.request import CHOICES, Hints
from precondor.matrix.canonical import as_matrix
from precondor_service import shelf
from precondor_service.scratch import scratch_folder
from tests import systems
from tests.running import Service, matrix_market, wait_until, web_server
from tests.test_reading import BANNER, FILES, WITH_B, A, B, npy_header, petsc

CONTENT = matrix_market(systems.convection(20))
ONES = b"1\n" * 400
SLOW = {"url": "/v1/solve?preconditioner=none&rtol=1e-13", "content": matrix_market(systems.line(40_000))}


def refusal(response):
    assert set(response.json()) == {"error"}
    return response.status_code, response.json()["error"]["message"]


def test_recommend_takes_a_form_or_a_raw_body(service):
    form = service.client.post("/v1/recommend", files={"matrix": ("a.mtx", CONTENT)}).json()
    assert form == service.client.post("/v1/recommend", content=gzip.compress(CONTENT)).json()
    assert form["ranking"] == precondor.recommend(systems.convection(20)).ranking
    assert form["preconditioner"] == form["ranking"][0].split("+")[0]
    assert service.client.post("/v1/recommend?candidates=ilu0+bicgstab", content=CONTENT).json()["method"] == "bicgstab"


def test_solve_starts_with_what_was_recommended_even_for_a_small_matrix(service):
    advice, answer = (service.client.post(f"/v1/{route}", content=CONTENT).json() for route in ("recommend", "solve"))
    assert answer["recommendation"]["ranking"] == advice["ranking"]
    assert answer["attempts"][0]["candidate"] == advice["ranking"][0]


@pytest.mark.parametrize("name", FILES)
def test_solve_takes_every_format_with_its_right_hand_side(service, name):
    answer = service.client.post("/v1/solve", content=FILES[name]).json()
    assert answer["converged"]
    assert answer["made_up_rhs"] == (answer["x"] is None) == (name not in WITH_B)
    if name not in WITH_B:
        answer = service.client.post(
            "/v1/solve", files={"matrix": FILES[name], "rhs": matrix_market(B[:, None])}
        ).json()
    assert systems.residual(A, np.array(answer["x"]), B) <= 1e-8


@pytest.mark.parametrize("matrix", [systems.hermitian(5), systems.neumann(5), 0.1 * systems.neumann(5)])
def test_a_trial_says_what_it_is_takes_steps_and_has_no_x(service, matrix):
    answer = service.client.post("/v1/solve", content=matrix_market(matrix)).json()
    assert answer["made_up_rhs"] and answer["message"].startswith("This was only a trial")
    assert (answer["status"], answer["x"], answer["x_imag"]) == ("converged", None, None)
    assert answer["iterations"]


@pytest.mark.parametrize(
    ("query", "fields", "cause"),
    [
        ("", [("b", ("b.txt", ONES))], "a field named 'b'"),
        ("", [("RHS", (None, ONES))], "a field named 'RHS'"),
        ("", [("rhs", ("b.txt", ONES)), ("rtol", (None, b"0.1"))], "options go in the query"),
        ("", [("rhs", ("b.txt", b""))], "'rhs' is empty"),
        ("", [("rhs", (None, b""))], "'rhs' is empty"),
        ("", [("rhs", ("b.txt", b" \n"))], "rhs: "),
        ("", [("rhs", ("b.txt", ONES))] * 2, "two fields named 'rhs'"),
        ("", [("matrix", ("b.txt", ONES))], "two fields named 'matrix'"),
        ("?rhs=b.txt", [], "an option named 'rhs'"),
        ("?symetry=symmetric", [("rhs", ("b.txt", ONES))], "symmetry"),
    ],
)
def test_nothing_that_was_sent_is_passed_over(service, query, fields, cause):
    status, message = refusal(service.client.post(f"/v1/solve{query}", files=[("matrix", CONTENT), *fields]))
    assert status == 422 and cause in message


def test_a_form_that_is_cut_anywhere_is_refused(service):
    whole = httpx.Request("POST", service.url, files={"matrix": BANNER + b"1 1 1\n1 1 2\n", "rhs": b"12.5\n"})
    body, headers = whole.read().rstrip(), {"Content-Type": whole.headers["Content-Type"]}
    for end in range(len(body) - 1, -1, -3):
        status, message = refusal(service.client.post("/v1/solve", content=body[:end], headers=headers))
        assert (end, status) == (end, 422) and "cut off" in message
    assert service.client.post("/v1/solve", content=body, headers=headers).json()["x"] == [6.25]
    for kind in ("multipart/form-data", "multipart/form-data; boundary=other"):
        assert refusal(service.client.post("/v1/solve", content=body, headers={"Content-Type": kind}))[0] == 422


def test_a_field_without_a_file_name_keeps_its_bytes(service):
    answer = service.client.post("/v1/solve", files={"matrix": (None, petsc(A, B))}).json()
    assert systems.residual(A, np.array(answer["x"]), B) <= 1e-8


@pytest.mark.parametrize("route", ["solve", "recommend", "image"])
def test_a_file_in_doubt_is_never_read_by_a_guess(service, route):
    half = petsc(scipy.sparse.triu(systems.line(7), format="csr"), B)
    assert service.client.post(f"/v1/{route}", content=half).json()["error"]["question"]["option"] == "symmetry"
    assert service.client.post(f"/v1/{route}?symmetry=symmetric", content=half).is_success


def test_solve_takes_a_separate_right_hand_side_and_reports_failure_with_a_200(service):
    files = {"matrix": matrix_market(systems.neumann(5)), "rhs": matrix_market(np.ones((25, 1)) * 1j)}
    response = service.client.post("/v1/solve", files=files)
    assert (response.status_code, response.json()["status"]) == (200, "inconsistent")
    assert len(response.json()["x_imag"]) == 25


def test_the_reply_says_what_x_is_worth(service):
    x = np.random.default_rng(0).uniform(1, 2, (400, 1))
    files = {"matrix": CONTENT, "rhs": matrix_market(systems.convection(20) @ x)}
    reply = service.client.post("/v1/solve?rtol=1e-20&error_limit=1e-9", files=files).json()
    assert (reply["status"], reply["solved"], reply["converged"]) == ("rounding_limit", True, False)
    assert max(reply["error_estimate"], reply["backward_error"], np.abs(reply["x"] - x.ravel()).max()) <= 1e-9
    files = {"matrix": matrix_market(np.arange(1.0, 10).reshape(3, 3)), "rhs": matrix_market(np.c_[[1.0, 1, 2]])}
    reply = service.client.post("/v1/solve", files=files).json()
    assert (reply["status"], reply["solved"], reply["error_estimate"]) == ("inconsistent", False, None)


def test_an_ambiguous_file_comes_back_as_a_question(service):
    files = {"matrix": b"1 1 2\n2 1 -1\n2 2 2\n3 3 4\n", "rhs": b"1\n1\n2\n"}
    question = service.client.post("/v1/solve", files=files).json()["error"]["question"]
    answer = service.client.post(
        "/v1/solve", files=files, params={question["option"]: question["choices"][0][0]}
    ).json()
    np.testing.assert_allclose(answer["x"], [1, 1, 0.5])
    assert not answer["made_up_rhs"] and service.client.post("/v1/solve", content=CONTENT).json()["made_up_rhs"]


def test_every_hint_can_be_given_in_the_query(service):
    parameters = service.client.get("/openapi.json").json()["paths"]["/v1/solve"]["post"]["parameters"]
    assert {field.name for field in dataclasses.fields(Hints)} <= {each["name"] for each in parameters}
    for option, values in CHOICES.items():
        for value in values:
            assert "empty" in refusal(service.client.post("/v1/image", params={option: value}))[1]


def test_the_petsc_engine_gets_its_own_models_advice(service):
    message = DescriptorMessage.of(describe(as_matrix(systems.convection(20)))).model_dump(mode="json")
    for engine, model in (("own", "default"), ("petsc", "petsc")):
        assert service.client.post(f"/v1/recommend/descriptor?engine={engine}", json=message).json()["model"] == model


def test_head_is_answered_wherever_get_is(service):
    for route in ("/healthz", "/metrics", "/v1/model", "/", "/page.js", "/example.mtx", "/openapi.json"):
        assert (route, service.client.head(route).status_code) == (route, 200)


def test_the_histogram_spans_a_health_check_and_the_longest_solve(service):
    bounds = sorted({float(each) for each in re.findall(r'le="([\d.]+)"', service.client.get("/metrics").text)})
    assert bounds[0] < 0.001 and bounds[-1] >= 180


def test_a_proxy_never_sees_a_request_to_this_machine(service, monkeypatch):
    seen = []
    with web_server(lambda request: (seen.append(request.headers), request.reply(502))) as proxy:
        for name, value in {"http_proxy": proxy, "all_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}.items():
            monkeypatch.setenv(name, value)
        for url in (service.url, service.url.replace("127.0.0.1", "localhost")):
            assert precondor.recommend(A, service=url, token="sesame").source == "service"
    assert not seen


def test_the_shelf_lets_idle_and_surplus_files_go(tmp_path):
    def add(size):
        with kept.adding() as path:
            path.write_bytes(bytes(size))
        return path.name

    kept = shelf.Shelf(tmp_path, 100)
    first, second = add(40), add(40)
    kept.path(first)
    third = add(40)
    assert {path.name for path in tmp_path.iterdir()} == {first, third}
    with pytest.raises(HTTPException):
        kept.path(second)
    kept.expire(time.monotonic() + shelf.KEPT_SECONDS + 1)
    assert not list(tmp_path.iterdir())


def test_what_a_killed_service_left_is_deleted_by_the_next_but_a_living_ones_files_stay(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = "import os; from precondor_service.scratch import scratch_folder\n"
    program += "with scratch_folder() as folder: (folder / 'left').touch(); os._exit(0)"
    with scratch_folder() as living:
        (living / "in use").touch()
        subprocess.run([sys.executable, "-c", program], check=True)
        assert list(tmp_path.glob("*/left"))
        with scratch_folder():
            assert (living / "in use").exists() and not list(tmp_path.glob("*/left"))
    assert not list(tmp_path.iterdir())


def test_images(service):
    features, pattern = (
        np.array(Image.open(io.BytesIO(service.client.post(f"/v1/image{query}", content=CONTENT).content)))
        for query in ("", "?view=pattern")
    )
    assert np.array_equal(features, describe(as_matrix(systems.convection(20))).image)
    assert np.array_equal(pattern == 0, systems.convection(20).toarray() != 0)


@pytest.mark.parametrize(
    ("route", "request_", "status", "cause"),
    [
        ("/v1/recommend", {"content": CONTENT[:-40]}, 422, "line"),
        ("/v1/recommend", {"content": b""}, 422, "empty"),
        ("/v1/recommend", {"content": BANNER + b"2 3 1\n1 1 1\n"}, 422, "square"),
        ("/v1/recommend", {"files": {"rhs": b"x"}}, 422, "no field named 'matrix'"),
        ("/v1/recommend?candidates=magic", {"content": CONTENT}, 422, "magic"),
        ("/v1/recommend", {"content": BANNER + b"60000000 60000000 1\n1 1 1\n"}, 413, "50,000,000"),
        ("/v1/recommend", {"content": gzip.compress(npy_header((7000, 7000)) + bytes(999))}, 413, "49,000,000"),
        ("/v1/recommend/descriptor", {"json": {"version": 2}}, 422, "version"),
        ("/v1/solve", {"files": {"matrix": CONTENT, "rhs": matrix_market(np.ones((3, 1)))}}, 422, "400 rows"),
        ("/v1/solve?rtol=nan", {"content": CONTENT}, 422, "rtol"),
        ("/nowhere", {}, 404, "Not Found"),
    ],
)
def test_bad_requests_name_their_cause(service, route, request_, status, cause):
    found, message = refusal(service.client.post(route, **request_))
    assert found == status
    assert cause in message


def test_model_metrics_logs_and_no_kept_uploads(service):
    service.client.post("/v1/recommend", content=CONTENT)
    assert service.client.get("/v1/model").json()["descriptor_version"] == 1
    assert (
        'precondor_requests_total{method="POST",route="/v1/recommend",status="200"}'
        in service.client.get("/metrics").text
    )
    assert any(json.loads(line).get("route") == "/v1/recommend" for line in service.log.read_text().splitlines())
    assert not list(service.uploads.glob("*/request-*"))


def test_the_openapi_description_passes_schemathesis(service, tmp_path):
    # Whether a file is a matrix cannot be said in a schema, so a valid request may still be refused.
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", "--max-examples", "8"]
    command += ["--seed", "1", "--exclude-checks", "positive_data_acceptance"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "passed" in result.stdout, result.stdout[-4000:] + result.stderr


def test_limits_and_the_token_under_a_memory_cap(tmp_path):
    limits = (
        "--max-upload-bytes",
        200_000,
        "--max-decompressed-bytes",
        10**6,
        "--max-stall-seconds",
        0.5,
        "--max-solve-seconds",
        0,
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20, 1500 << 20))

    with Service(tmp_path, "--workers", 1, "--token", "sesame", *limits, preexec_fn=cap) as service:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer s\xe9same".encode("latin-1")}):
            assert refusal(service.client.post("/v1/recommend", content=CONTENT, headers=headers))[0] == 401
        assert service.client.post("/page/files", content=CONTENT).status_code == 401
        assert precondor.recommend(A, service=service.url, token="sesame").source == "service"
        service.client.headers["Authorization"] = "Bearer sesame"
        for content in (
            bytes(200_001),
            iter([bytes(150_000)] * 2),
            gzip.compress(BANNER + b"\n" * 10**7),
            BANNER + b"2000000000 2000000000 1\n1 1 1\n",
            BANNER + b"49000000 49000000 1\n1 1 1\n",
        ):
            assert refusal(service.client.post("/v1/recommend", content=content))[0] == 413
        assert service.client.post("/v1/solve", content=CONTENT).json()["status"] == "time_limit"
        with socket.create_connection(("127.0.0.1", service.port)) as slow:
            slow.sendall(
                b"POST /v1/image HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer sesame\r\nContent-Length: 99\r\n\r\n%%"
            )
            assert service.client.post("/v1/recommend", content=CONTENT).is_success
            assert slow.recv(99).startswith(b"HTTP/1.1 408")


def test_a_full_queue_a_killed_worker_a_hang_up_and_sigterm(tmp_path):
    with (
        Service(tmp_path, "--workers", 1, "--queue", 0, "--max-solve-seconds", 4) as service,
        ThreadPoolExecutor() as threads,
    ):

        def slow_request():
            started = threads.submit(httpx.Client(base_url=service.url, timeout=200, trust_env=False).post, **SLOW)
            wait_until(service.jobs)
            return started

        with socket.create_connection(("127.0.0.1", service.port)) as unfinished:
            unfinished.sendall(b"POST /v1/image HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n%%")
            wait_until(lambda: list(service.uploads.glob("*/request-*")))
            assert service.client.post("/v1/recommend", content=CONTENT).status_code == 503
        wait_until(lambda: service.client.post("/v1/recommend", content=CONTENT).is_success)

        running = slow_request()
        busy = service.client.post("/v1/recommend", content=CONTENT)
        assert (refusal(busy)[0], busy.headers["Retry-After"]) == (503, "2")
        assert service.client.get("/healthz").is_success
        for worker in psutil.Process(service.process.pid).children():
            worker.kill()
        assert refusal(running.result())[0] == 500
        assert service.client.post("/v1/recommend", content=CONTENT).is_success

        (worker,) = psutil.Process(service.process.pid).children()
        with pytest.raises(httpx.TimeoutException):
            service.client.post(**SLOW, timeout=1)
        wait_until(lambda: not worker.is_running() and not service.jobs(), 20)

        running = slow_request()
        service.process.terminate()
        assert running.result().status_code == 200
        service.process.wait(60)
        assert not list(service.uploads.glob("precondor*"))


def test_listening_beyond_loopback_without_a_token_warns(monkeypatch, capsys):
    from precondor_cli.serve import serve

    monkeypatch.setattr("uvicorn.run", lambda *arguments, **options: None)
    for host, token, warns in (("0.0.0.0", None, True), ("0.0.0.0", "sesame", False), ("::1", None, False)):
        serve(host=host, token=token)
        assert ("warning" in capsys.readouterr().err) == warns
