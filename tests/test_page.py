"""The web page, in headless Chromium."""

import shutil

import numpy as np
import pytest
import scipy.io

from tests import systems
from tests.running import matrix_market

pytestmark = pytest.mark.browser


@pytest.fixture
def page(service):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, strays = browser.new_page(viewport={"width": 1000, "height": 900}), []
        page.on("pageerror", lambda error: strays.append(error))
        page.on("request", lambda request: service.url in request.url or strays.append(request.url))
        page.set_default_timeout(90_000)
        page.goto(service.url)
        yield page
        browser.close()
    assert not strays


def test_the_example_by_keyboard_alone(page, tmp_path):
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("#ranking tr")
    assert "-ksp_type" in page.inner_text("#petsc")
    for key in ("Tab", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_selector("#download")
    assert page.inner_text("#outcome").startswith("Converged")
    assert page.locator("#plot polyline").count() == 1
    assert page.evaluate("[features.naturalWidth, pattern.naturalWidth]") == [64, 512]
    page.screenshot(path=tmp_path / "wide.png", full_page=True)
    page.keyboard.press("Tab")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    np.testing.assert_allclose(scipy.io.mmread(shutil.copy(download.value.path(), tmp_path / "x.mtx")), 1, atol=1e-5)


def test_names_stay_text_on_a_narrow_screen(page, tmp_path):
    name = '<img src=x onerror="document.title=1">.mtx'
    page.set_viewport_size({"width": 340, "height": 700})
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": matrix_market(systems.saddle(9))})
    page.wait_for_selector("#ranking tr")
    assert page.inner_text("#headline").startswith(name)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.screenshot(path=tmp_path / "narrow.png", full_page=True)
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": b"1 1 1\n1 1 <b>"})
    page.wait_for_selector("#status.error")
    assert "line 2: '<b>' is not a number" in page.inner_text("#status")
    assert page.title() == "Precondor"


@pytest.mark.parametrize(
    ("A", "words", "offered"),
    [(systems.line(60_000), "digits of x can be trusted", True), (systems.neumann(5), "inconsistent", False)],
    ids=["at the rounding floor", "without a solution"],
)
def test_x_is_offered_only_if_it_can_be_used(page, A, words, offered):
    page.set_input_files("#file", {"name": "a.mtx", "mimeType": "text/plain", "buffer": matrix_market(A)})
    page.wait_for_selector("#ranking tr")
    b = matrix_market(np.sin(np.linspace(0, 3, A.shape[0]))[:, None])
    page.set_input_files("#rhs", {"name": "b.mtx", "mimeType": "text/plain", "buffer": b})
    page.click("#solve")
    page.wait_for_selector(f"#outcome:has-text('{words}')")
    assert page.is_visible("#download") == offered
    assert page.locator("#outcome.error").count() == (not offered)
