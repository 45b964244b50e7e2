"""The web page, in headless Chromium, through sequences of actions."""

import base64
import contextlib
import gzip
import io
import re
import shutil
from unittest import mock

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse as sp

import precondor_models
from precondor.files.request import Hints
from precondor_service import page_jobs
from precondor_service.jobs import File, Upload
from precondor_service.limits import Limits
from precondor_service.snippets import Setting
from tests import systems
from tests.running import Service, matrix_market, wait_until
from tests.test_reading import FILES, WITH_B, petsc, saved, triplets, zipped
from tests.test_solver_files import SYSTEMS, hypre_files

pytestmark = pytest.mark.browser
A, OTHER, B = systems.convection(12), systems.poisson(12), np.arange(144.0)
DROP = """([selector, files]) => {
    const data = new DataTransfer();
    for (const [name, text] of files)
        data.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
    document.querySelector(selector).dispatchEvent(new DragEvent("drop", {dataTransfer: data, bubbles: true}));
}"""
LINES_OF_TEXT = """(nodes) => Math.max(...nodes.map((node) => {
    const range = new Range();
    range.selectNodeContents(node);
    return range.getClientRects().length;
}))"""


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


def solve(page, matrix, b=None):
    """Returns all that the answer says, outside the solver's own terms."""
    choose(page, "matrix", "a.mtx", matrix_market(sp.coo_array(matrix)))
    if b is not None:
        choose(page, "side", "b.npy", saved(np.save, b))
    page.click("#solve")
    page.wait_for_selector("#answer")
    return page.inner_text("#outcome") + page.inner_text("#answer")


def ends_above_the_aim(page):
    top = "(node) => node.getBBox().y + node.getBBox().height / 2"
    return page.eval_on_selector("#plot .end", top) < page.eval_on_selector("#plot .aim", top)


def marked(page, n):
    """The unknowns under the picture's bands."""
    picture, unknowns = page.locator("#marked-pattern").bounding_box(), []
    for left, width in page.eval_on_selector_all(
        "#bands rect", "(all) => all.map((r) => [r.getBBox().x, r.getBBox().width])"
    ):
        unknowns += range(round(left / picture["width"] * n), round((left + width) / picture["width"] * n))
    return unknowns


def run_snippet(page, folder, files=None):
    """Returns the program's variables. A warning is an error, as in all tests."""
    for name, content in (files or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    variables = {}
    with contextlib.chdir(folder):
        exec(page.inner_text("#python"), variables)
    return variables


def assert_snippet_gives_the_pages_x(page, folder, files):
    x, variables = solved_x(page), run_snippet(page, folder, files)
    np.testing.assert_allclose(variables["x"].ravel(), x, rtol=1e-13)
    solution = variables["solution"]
    assert page.inner_text("#headline").endswith(f": {solution.recommendation.ranking[0]}")
    assert solution.message == page.text_content("#detail")
    return x


def kept(service):
    return len(list(service.uploads.glob("*/page-*")))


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
    variables = run_snippet(page, tmp_path)
    assert "x" not in variables and page.text_content("#detail").endswith(variables["solution"].message)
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
    with page.expect_response("**/page/solve") as reply:
        page.click("#solve")
    shows(page, "#verdict", "trial")
    assert reply.value.json()["x"] is None and not page.is_visible("#download")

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
    shows(page, "#notice", "stray.txt was not taken")
    drop(page, "#matrix", files | {"third.txt": b"1\n"})
    shows(page, "#notice", "3 files, and none was taken")
    drop(page, "#side", {"short.txt": b"1.5\n2.5\n"})
    shows(page, "#side .problem", "144 rows")
    assert page.is_disabled("#solve") and "a.mtx" in page.inner_text("#matrix .current")
    page.click("#side .remove")
    assert page.is_enabled("#solve")

    drop(page, "#matrix", files)
    assert systems.residual(A, assert_snippet_gives_the_pages_x(page, tmp_path, files), B) <= 1e-8
    assert not page.is_visible("#notice")


def test_a_refused_b_goes_with_its_matrix(page):
    drop(page, "#matrix", {"a.mtx": matrix_market(A), "b.txt": b"1.5\n2.5\n"})
    shows(page, "#side .problem", "144 rows")
    choose(page, "matrix", "c.mtx", matrix_market(OTHER))
    shows(page, "#matrix .current", "symmetric")
    assert "b.txt was removed" in page.inner_text("#side .current") and page.is_enabled("#solve")


def test_a_files_own_b_that_does_not_fit_is_neither_used_nor_made_up(page):
    choose(page, "matrix", "k.dat", petsc(A, B[:5]))
    shows(page, "#side .current", "The b in k.dat cannot be used")
    assert page.is_disabled("#solve") and "made up" not in page.inner_text("#python")
    choose(page, "side", "b.npy", saved(np.save, B))
    assert systems.residual(A, solved_x(page), B) <= 1e-8


def test_the_snippet_gives_the_pages_x_for_every_format(page, tmp_path):
    b = {"b.txt": saved(np.savetxt, np.arange(7.0) ** 2 + 0.5)}
    whole = WITH_B | SYSTEMS | {"hypre": zipped(hypre_files(1, 2))}
    cases = [{name: content} | ({} if name in whole else b) for name, content in (FILES | whole).items()]
    abaqus = {"k.mtx": b"7,1,7,1,4.5\n9,2,7,1,-1.5\n9,2,9,2,3.5\n", "load.mtx": b"*CLOAD\n9,2,1.5\n"}
    for files in [*cases, hypre_files(), abaqus]:
        for slot, file in zip(("matrix", "side"), files.items(), strict=False):
            drop(page, f"#{slot}", dict([file]))
        assert_snippet_gives_the_pages_x(page, tmp_path, files)


K = systems.line(4, -1.0, 4.0, -1.0)
UNEVEN, COMPLEX = systems.line(4, -1.0, 4.0, -2.0), (1 + 0.5j) * K
MEANT = {"layout of arrays": UNEVEN, "precision": COMPLEX}  # and otherwise K
HALF, DENSE = sp.triu(K, format="csr"), saved(np.savetxt, K.toarray(), delimiter=",")
LOAD, SOME_ROWS = np.array([0, 1.5, 0, 2.5]), b"2 1.5\n4 2.5\n"
LOADS = saved(np.savetxt, LOAD)
HINTED = {
    "symmetry of triplets": (triplets(HALF), ["symmetric"], LOADS, []),
    "symmetry from PETSc": (gzip.compress(petsc(HALF, LOAD)), ["symmetric"], None, []),
    "name": (saved(scipy.io.savemat, {"K": K, "M": 2 * K}), ["K"], LOADS, []),
    "layout of b beside a CSV": (DENSE, [], SOME_ROWS, ["sparse", "1"]),
    "decimal of b beside a CSV": (DENSE, [], b"0,0\n1,5\n0,0\n2,5\n", [","]),
    "base of b beside triplets from 0": (triplets(K, 0), [], SOME_ROWS, ["sparse", "1"]),
    "name of A's own b": (saved(scipy.io.savemat, {"K": K, "p": -LOAD, "q": LOAD}), ["q"], None, []),
    "name of b": (DENSE, [], saved(np.savez, p=-LOAD, q=LOAD), ["q"]),
    "layout of arrays": (
        saved(np.savez, data=UNEVEN.data, indices=UNEVEN.indices, indptr=UNEVEN.indptr),
        ["csr"],
        LOADS,
        [],
    ),
    "precision": (petsc(COMPLEX, LOAD, scalar=">c8"), ["single"], None, []),
    "hints for both": (triplets(HALF, 0), ["symmetric"], SOME_ROWS, ["sparse", "1"]),
}


def answer_questions(page, slot, values):
    """Each question is answered by the one of `values` that it offers."""
    settled = (
        f"#{slot} .question button, #solve:enabled" if slot == "side" else "#matrix .question button, #advice:visible"
    )
    asked = 0
    while page.wait_for_selector(settled) and page.locator(f"#{slot} .question button").count():
        page.click(", ".join(f'#{slot} [data-value="{value}"]' for value in values))
        asked += 1
    assert bool(asked) == bool(values)


@pytest.mark.parametrize("case", HINTED)
def test_a_question_is_asked_and_the_snippet_gives_each_file_its_own_hints(page, tmp_path, case):
    matrix, for_matrix, rhs, for_rhs = HINTED[case]
    choose(page, "matrix", "k.dat", matrix)
    answer_questions(page, "matrix", for_matrix)
    if rhs:
        choose(page, "side", "f.dat", rhs)
        answer_questions(page, "side", for_rhs)
    x = assert_snippet_gives_the_pages_x(page, tmp_path, {"k.dat": matrix, "f.dat": rhs or b""})
    assert systems.residual(MEANT.get(case, K), x, LOAD) <= 1e-8


def test_the_snippet_takes_any_name_as_text_even_twice(page, tmp_path):
    name = "é'); raise SystemExit #\\\"{0}.txt"
    drop(page, "#matrix", {name: DENSE})
    drop(page, "#side", {name: LOADS})
    assert_snippet_gives_the_pages_x(page, tmp_path, {name: DENSE, f"b/{name}": LOADS})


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
    choose(page, "side", "b.npy", saved(np.save, B))
    shows(page, "#side .current", "144 numbers")
    for lose in (lambda path: service.client.delete(f"/page/files/{path.name}"), lambda path: path.unlink()):
        for path in service.uploads.glob("*/page-*"):
            lose(path)
        assert systems.residual(A, solved_x(page), B) <= 1e-8

    page.route("**/example.mtx", lambda route: route.abort())
    page.click("#example")
    shows(page, "#notice", "example could not be loaded")
    assert "a.mtx" in page.inner_text("#matrix .current") and page.is_visible("#download")


def test_the_rounding_limit_is_not_green_and_the_plot_stays_above_the_aim(page):
    solve(page, systems.line(60_000), np.sin(np.linspace(0, 3, 60_000)))
    assert re.search(
        r"rounding leaves a residual of .* digits of x can be trusted", page.inner_text("#outcome.doubtful")
    )
    lowest = page.evaluate("document.querySelector('#plot polyline').getBoundingClientRect().bottom")
    assert lowest < page.locator("#plot .aim").bounding_box()["y"] + 2
    assert ends_above_the_aim(page) and page.is_visible("#download")


def test_a_converged_x_with_few_digits_is_not_green(page):
    solve(page, scipy.linalg.hilbert(11), np.ones(11))
    assert "with care" in page.inner_text("#outcome.doubtful")
    assert "does not pin x down" in page.inner_text("#plot-caption") and not ends_above_the_aim(page)


ISLAND = sp.block_diag([systems.poisson(4), systems.neumann(3), systems.poisson(2)])  # 16 to 24 float
WAVE = np.sin(np.arange(29.0))


@pytest.mark.parametrize(
    ("matrix", "b", "floating"),
    [
        (ISLAND, WAVE, range(16, 25)),
        (sp.block_diag([np.arange(1.0, 10).reshape(3, 3), K]), np.array([1, 1, 2, 0, 0, 0, 1.0]), range(3)),
        (np.array([[1.0, 2], [0, 0]]), np.ones(2), None),
    ],
    ids=["a missing ground", "dependent rows", "no null vector is known"],
)
def test_without_a_solution_the_verdict_story_plot_and_picture_agree(page, matrix, b, floating):
    said = solve(page, matrix, b)
    assert "has no solution" in page.inner_text("#outcome.bad") and "solved" not in said
    dense = sp.coo_array(matrix).toarray()
    least = systems.residual(dense, np.linalg.lstsq(dense, b, rcond=1e-12)[0], b)
    assert f"{least:.1e}" in page.inner_text("#story")
    assert ends_above_the_aim(page) and not page.locator("#plot polyline").count()
    assert not page.is_visible("#download")
    if floating is None:
        assert "did not find out which" in said and not page.is_visible("#marked")
    else:
        words = f"nknowns {floating[0]} to {floating[-1]} float"
        assert words in said and words in page.text_content("#detail")
        assert marked(page, len(b)) == list(floating)


def test_the_column_at_fault_is_named_and_is_the_one_told_of(page):
    fits = ISLAND @ WAVE
    said = solve(page, ISLAND, np.c_[fits, WAVE, 0 * fits])
    assert page.inner_text("#outcome.bad #verdict") == "Column 1 of b: This system has no solution."
    assert "found an x for columns 0 and 2" in said and "solved the system" not in said
    assert "column 1" in page.inner_text("#story-title") and "column 1" in page.inner_text("#plot-title")
    assert ends_above_the_aim(page) and not page.is_visible("#download")

    solve(page, ISLAND, np.c_[fits, 2 * fits])
    assert page.inner_text("#outcome.doubtful #verdict") == "All 2 columns of b: x is one solution of many."
    assert marked(page, 29) == list(range(16, 25)) and page.is_visible("#download")

    solve(page, A, np.c_[0 * B, B])
    assert re.match(r"Column 1 of b: x can be used\. About \d+ digits", page.inner_text("#outcome.good"))
    assert not (ends_above_the_aim(page) or page.is_visible("#floating"))


def test_a_trial_on_a_matrix_whose_rows_sum_to_zero_speaks_of_the_matrix(page):
    weights = sp.triu(systems.neumann(6), 1).tocsr()
    weights.data *= np.random.default_rng(0).uniform(0.5, 2, weights.nnz)
    exact = (weights + weights.T).toarray()
    exact -= np.diag(exact.sum(axis=1))
    for matrix in (systems.neumann(6), exact, exact.round(7)):
        said = solve(page, matrix)
        assert "only a trial" in said and "A is singular" in said and marked(page, 36) == list(range(36))
        assert not re.search("has no solution|Check b|exact", said) and not page.is_visible("#download")


def test_a_switch_is_told_as_it_happened(page):
    said = solve(page, scipy.linalg.hilbert(13), np.ones(13))
    assert "only a forecast" in said and "stopped making progress" in said
    assert not page.is_visible("#outcome.good")


@pytest.mark.parametrize("limit", ["time", "memory"])
def test_a_solve_that_a_limit_ended_claims_nothing(page, tmp_path, limit):
    (tmp_path / "a.mtx").write_bytes(matrix_market(A))
    limits = (
        Limits(solve_seconds=0) if limit == "time" else mock.Mock(file=Limits().file, solve_seconds=60, solve_bytes=1)
    )
    answer = page_jobs.solve(Upload(File(tmp_path / "a.mtx", Hints()), None), limits, Setting("default", ""))
    page.route("**/page/solve", lambda route: route.fulfill(body=answer))
    said = solve(page, A)
    assert f"needs more {limit}" in page.inner_text("#outcome.bad") and "without a usable x" in said
    assert "solved" not in said and "singular" not in said and ends_above_the_aim(page)


def test_the_reasons_have_a_heading_and_their_words_are_explained(page):
    choose(page, "matrix", "a.mtx", matrix_market(A))
    page.click("#why summary")
    assert "not symmetric, which rules out" in page.inner_text("#why h3 + #reasons")
    assert {"symmetric", "diagonally dominant", "cholesky", "ilu0+cg"} <= set(page.locator("#why dt").all_inner_texts())
    assert "Row 0 is at the top" in page.inner_text("#pattern + figcaption")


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
    page.click("#solve")
    page.click("#why summary")
    page.wait_for_selector("#plot text")
    assert page.inner_text("#matrix .current").startswith(name)
    assert min(label.bounding_box()["height"] for label in page.locator("#plot text").all()) >= 12
    assert page.eval_on_selector_all("#ranking th, #petsc span", LINES_OF_TEXT) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    choose(page, "matrix", name, b"1 1 1\n1 1 <b>")
    shows(page, "#matrix .problem", "line 2: '<b>' is not a number")
    assert page.title() == "Precondor" and not page.is_visible("#advice")
    ground = luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    for selector in (".problem", ".hint", ".quiet"):
        ink = luminance(page.eval_on_selector(selector, "(node) => getComputedStyle(node).color"))
        assert (max(ink, ground) + 0.05) / (min(ink, ground) + 0.05) >= 4.5


def test_a_token_is_asked_for_and_the_snippet_asks_the_services_own_model(page, tmp_path, monkeypatch):
    model = shutil.copytree(precondor_models.FOLDER / "default", tmp_path / "own_model")
    with Service(tmp_path, "--workers", 1, "--token", "sesame", "--model", model) as guarded:
        page.goto(guarded.url)
        page.click("#example")
        shows(page, "#matrix .problem", "needs its token")
        for token, words in (("wrong", "did not accept"), ("", "needs its token"), ("sésame", "did not accept")):
            page.fill("#token", token)
            page.keyboard.press("Enter")
            shows(page, "#matrix .problem", words)
        page.fill("#token", "sesame")
        page.keyboard.press("Enter")
        page.wait_for_selector("#ranking tr")
        assert not re.search("sesame|own_model", page.inner_text("#python"))
        monkeypatch.setenv("PRECONDOR_TOKEN", "sesame")
        solution = run_snippet(page, tmp_path, {"example.mtx": guarded.client.get("/example.mtx").content})["solution"]
        assert solution.recommendation.source == "service"
        page.goto(f"{guarded.url}/healthz")
        wait_until(lambda: not kept(guarded), 20)
