"""Downloads from a mirror on loopback."""

import collections
import gzip
import json
import os
import time

import pytest

from tests.running import precondor_command, web_server
from tests.test_reading import CLEAN, bundle

NAMES = ("good", "good2", "moved", "flaky", "cut", "page", "absent")
INDEX = f"{len(NAMES) + 1}\n01-Jan-2025 00:00:00\nOther,wide,2,9,3,1,0,0,0,0,0,linear programming\n" + "".join(
    f"Test,{name},{k + 2},{k + 2},3,1,0,0,0,0,0,{'circuit' if k else 'structural'} problem\n"
    for k, name in enumerate(NAMES)
)


@pytest.fixture
def mirror():
    asked = collections.Counter()

    def answer(request):
        name = request.path.rpartition("/")[2].removesuffix(".tar.gz")
        asked[name] += 1
        content = gzip.compress(bundle({f"{name}/{name}.mtx": CLEAN}))
        if name == "ssstats.csv":
            request.reply(200, INDEX.encode())
        elif name == "moved" and "elsewhere" not in request.path:
            request.reply(301, Location="/elsewhere/moved.tar.gz")
        elif name == "cut" or (name == "flaky" and asked[name] == 1):
            request.reply(200, content[:40], **{"Content-Length": len(content)})
        else:
            request.reply(
                404 if name == "absent" else 200, b"<html>Sorry</html>" if name in ("page", "absent") else content
            )

    with web_server(answer) as url:
        yield url, asked


def test_only_whole_files_are_left_and_the_rest_are_explained(mirror, tmp_path):
    url, asked = mirror
    result = precondor_command("download", "--group", "test", "--mirror", url, "-o", tmp_path, "--retries", 1, "--json")
    errors = {
        row["matrix"]: row["error"]["message"] for row in map(json.loads, result.stdout.splitlines()) if "error" in row
    }
    assert result.returncode == 1
    assert sorted(path.name for path in (tmp_path / "Test").iterdir()) == [
        f"{n}.tar.gz" for n in ("flaky", "good", "good2", "moved")
    ]
    assert "cut off" in errors["Test/cut"] and "error page" in errors["Test/page"] and "404" in errors["Test/absent"]
    assert precondor_command("download", "good", "--mirror", url, "-o", tmp_path).returncode == 0
    assert (asked["good"], asked["absent"]) == (1, 1)


def test_an_encoded_reply_a_request_to_wait_and_a_proxy(tmp_path):
    asked, tar = [], bundle({"good/good.mtx": CLEAN})

    def answer(request):
        asked.append(time.monotonic())
        if request.path.endswith(".csv"):
            request.reply(200, gzip.compress(INDEX.encode()), **{"Content-Encoding": "gzip"})
        elif len(asked) == 2 or "good2" in request.path:
            request.reply(429, **{"Retry-After": 1 if len(asked) == 2 else 4000})
        else:
            request.reply(200, gzip.compress(tar), **{"Content-Encoding": "gzip"})

    with web_server(answer) as url, web_server(lambda request: request.reply(502)) as proxy:
        environment = os.environ | {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        result = precondor_command("download", "good*", "--mirror", url, "-o", tmp_path, env=environment)
    assert gzip.decompress((tmp_path / "Test/good.tar.gz").read_bytes()) == tar
    assert len(asked) == 4 and asked[2] - asked[1] >= 1
    assert "alone for 4,000 seconds" in result.stderr


@pytest.mark.parametrize(
    ("query", "found"),
    [
        (["good"], "good"),
        (["Test/go*"], "good good2"),
        (["--kind", "structural"], "good"),
        (["--min-rows", 7], "page absent"),
    ],
)
def test_the_catalogue_is_searched_exactly(mirror, query, found):
    assert precondor_command("download", *query, "--mirror", mirror[0], "--list").stdout.split() == [
        f"Test/{n}" for n in found.split()
    ]
