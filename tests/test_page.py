"""The web page, in headless Chromium, through sequences of actions."""

import base64
import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.io

import precondor
from precondor_service import plain_words
from tests import systems
from tests.running import Service, matrix_market, wait_until
from tests.test_reading import petsc, saved

pytestmark = pytest.mark.browser
A, OTHER, B = systems.convection(12), systems.poisson(12), np.arange(144.0)
DROP = """([selector, files]) => {
    const data = new DataTransfer();
    for (const [name, text] of files)
        data.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
    document.querySelector(selector).dispatchEvent(new DragEvent("drop", {dataTransfer: data, bubbles: true}));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, service):
    context = browser.new_context(
        viewport={"width": 1000, "height": 900}, permissions=["clipboard-read", "clipboard-write"]
    )
    page, strays = context.new_page(), []
    page.on("pageerror", lambda error: strays.append(error))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or strays.append(request.url))
    page.set_default_timeout(60_000)
    page.goto(service.url)
    yield page
    context.close()
    assert not strays


def choose(page, slot, name, content):
    with page.expect_file_chooser() as chooser:
        page.click(f"#{slot} .choose")
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})


def drop(page, selector, files):
    page.evaluate(DROP, [selector, [(name, base64.b64encode(content).decode()) for name, content in files.items()]])


def shows(page, selector, text):
    page.locator(selector, has_text=text).wait_for()


def solved_x(page):
    page.click("#solve")
    with page.expect_download() as download:
        page.click("#download")
    return scipy.io.mmread(io.BytesIO(download.value.path().read_bytes())).ravel()


def run_snippet(page, folder):
    program = f"{page.inner_text('#python')}\nimport numpy; numpy.save('x.npy', x)"
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", program], cwd=folder, check=True)
    return np.load(folder / "x.npy")


def kept(service):
    return len(list(service.uploads.glob("precondor_page-*/*")))


def test_the_example_by_keyboard_alone_and_its_snippet(page, tmp_path):
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    shows(page, "#matrix .current", "example.mtx: 1,600 × 1,600, 7,840 stored entries")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    shows(page, "#outcome.doubtful", "made-up b")
    assert page.locator("#plot polyline").count() == 1
    assert page.evaluate("[features.naturalWidth, pattern.naturalWidth]") == [64, 512]
    assert "-ksp_type" in page.inner_text("#petsc")
    with page.expect_download() as download:
        page.click("#get-example")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    np.testing.assert_allclose(run_snippet(page, tmp_path), 1, atol=1e-5)
    page.click("[data-copies=python]")
    shows(page, "[data-copies=python]", "Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#python")


def test_all_on_screen_belongs_to_the_current_matrix_and_b_and_each_is_uploaded_once(page, service):
    uploads, before = [], kept(service)
    page.on("request", lambda request: request.url.endswith("/files") and uploads.append(request))
    choose(page, "matrix", "a.mtx", matrix_market(A))
    choose(page, "side", "b.txt", saved(np.savetxt, B))
    shows(page, "#side .current", "b.txt: 144 numbers")
    assert systems.residual(A, solved_x(page), B) <= 1e-8
    assert re.match(r"x can be used\. About \d+ digits", page.inner_text("#outcome"))

    choose(page, "side", "b.txt", saved(np.savetxt, B[::-1]))
    assert not (page.is_visible("#download") or page.inner_text("#outcome").strip())
    assert systems.residual(A, solved_x(page), B[::-1]) <= 1e-8
    assert len(uploads) == 3

    choose(page, "matrix", "a.mtx", matrix_market(OTHER))
    shows(page, "#matrix .current", "symmetric")
    assert "b.txt was removed" in page.inner_text("#side .current")
    assert not (page.is_visible("#download") or page.locator("#plot *").count())
    np.testing.assert_allclose(solved_x(page), 1, atol=1e-5)
    assert "trial" in page.inner_text("#verdict") and "trial" in page.inner_text("#download")

    page.click("#matrix .remove")
    assert not page.is_visible("#advice")
    wait_until(lambda: kept(service) == before, 20)


def test_dropped_files_go_where_they_belong(page, tmp_path):
    files = {"f.csv": saved(np.savetxt, B, header="load", comments=""), 'my "k".mtx': matrix_market(A)}
    drop(page, "#side", {"f.csv": files["f.csv"]})
    shows(page, "#side .current", "waiting for the matrix")
    drop(page, "h1", {"a.mtx": matrix_market(OTHER)})
    assert systems.residual(OTHER, solved_x(page), B) <= 1e-8
    drop(page, "h1", {"stray.txt": b"1\n"})
    drop(page, "#side", {"short.txt": b"1.5\n2.5\n"})
    shows(page, "#side .problem", "2 x 1, but the matrix has 144 rows")
    assert page.is_disabled("#solve") and "a.mtx" in page.inner_text("#matrix .current")
    page.click("#side .remove")
    assert page.is_enabled("#solve")

    drop(page, "#matrix", files)
    x = solved_x(page)
    assert systems.residual(A, x, B) <= 1e-8
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    np.testing.assert_allclose(run_snippet(page, tmp_path), x, rtol=1e-5)


@pytest.mark.parametrize("writer", ["triplets", "petsc"])
def test_an_ambiguous_file_becomes_a_question(page, tmp_path, writer):
    half = scipy.sparse.triu(OTHER)
    content = petsc(half.tocsr(), B) if writer == "petsc" else saved(np.savetxt, np.c_[half.row, half.col, half.data])
    choose(page, "matrix", "k.dat", content)
    shows(page, "#matrix .question", "one triangle")
    assert not page.is_visible("#advice")
    page.click("#matrix [data-value=symmetric]")
    shows(page, "#side .current", "From k.dat: 144 numbers" if writer == "petsc" else "None yet")
    x = solved_x(page)
    assert systems.residual(OTHER, x, B if writer == "petsc" else OTHER @ np.ones(144)) <= 1e-8
    (tmp_path / "k.dat").write_bytes(content)
    np.testing.assert_allclose(run_snippet(page, tmp_path), x, rtol=1e-5)


def test_a_late_answer_about_an_earlier_matrix_is_not_shown(page):
    held = []
    page.route("**/page/solve", lambda route: held.append((route, route.fetch())))
    choose(page, "matrix", "a.mtx", matrix_market(A))
    page.click("#solve")
    while not held:
        page.wait_for_timeout(20)
    choose(page, "matrix", "c.mtx", matrix_market(systems.poisson(5)))
    held[0][0].fulfill(response=held[0][1])
    shows(page, "#matrix .current", "25 × 25")
    assert not (page.is_visible("#answer") or page.inner_text("#outcome").strip())


def test_an_expired_upload_is_sent_again_and_a_lost_service_is_said_plainly(page, service):
    page.route("**/page/matrix", lambda route: route.abort())
    choose(page, "matrix", "a.mtx", matrix_market(A))
    shows(page, "#matrix .problem", "could not be reached")
    page.unroute("**/page/matrix")
    page.click("#matrix .question button")
    page.wait_for_selector("#ranking tr")
    for path in service.uploads.glob("precondor_page-*/*"):
        service.client.delete(f"/page/files/{path.name}")
    np.testing.assert_allclose(solved_x(page), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("matrix", "words", "offered"),
    [(systems.line(60_000), "digits of x can be trusted", True), (systems.neumann(5), "has no solution", False)],
    ids=["at the rounding floor", "without a solution"],
)
def test_x_is_offered_only_if_it_can_be_used(page, matrix, words, offered):
    choose(page, "matrix", "a.mtx", matrix_market(matrix))
    choose(page, "side", "b.mtx", matrix_market(np.sin(np.linspace(0, 3, matrix.shape[0]))[:, None]))
    page.click("#solve")
    shows(page, "#outcome.good" if offered else "#outcome.bad", words)
    assert page.is_visible("#download") == offered
    assert page.locator("#story li").count()


def test_a_switch_is_explained():
    solution = precondor.solve(
        systems.saddle(9), np.ones(systems.saddle(9).shape[0]), candidates="none,lu", model="default"
    )
    first = precondor.Attempt(solution.recommendation.ranking[0], precondor.Status.ABANDONED, 12, 0.5)
    solution.attempts.insert(0, first)
    told = plain_words.story(solution)
    assert "only a forecast" in told[0] and "another way now looked quicker, after 12 steps" in told[1]


def luminance(colour):
    parts = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    return np.where(parts <= 0.04045, parts / 12.92, ((parts + 0.055) / 1.055) ** 2.4) @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_names_stay_text_and_legible_on_a_narrow_screen(page, scheme):
    name = '<img src=x onerror="document.title=1">.mtx'
    page.set_viewport_size({"width": 320, "height": 700})
    page.emulate_media(color_scheme=scheme)
    choose(page, "matrix", name, matrix_market(systems.saddle(9)))
    page.click("#more")
    solved_x(page)
    assert page.inner_text("#matrix .current").startswith(name)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    choose(page, "matrix", name, b"1 1 1\n1 1 <b>")
    shows(page, "#matrix .problem", "line 2: '<b>' is not a number")
    assert page.title() == "Precondor" and not page.is_visible("#advice")
    ground = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    for selector in (".problem", ".hint", ".quiet"):
        ink = luminance(page.eval_on_selector(selector, "(node) => getComputedStyle(node).color"))
        assert (max(ink, ground) + 0.05) / (min(ink, ground) + 0.05) >= 4.5


def test_a_token_is_asked_for(page, tmp_path):
    with Service(tmp_path, "--workers", 1, "--token", "sesame") as guarded:
        page.goto(guarded.url)
        page.click("#example")
        shows(page, "#matrix .problem", "token")
        page.fill("#token", "sesame")
        page.keyboard.press("Enter")
        page.wait_for_selector("#ranking tr")
        page.goto(f"{guarded.url}/healthz")
        wait_until(lambda: not kept(guarded), 20)
