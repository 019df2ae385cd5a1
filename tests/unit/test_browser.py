import os
import shutil

import pytest

from pytest_parallel_apply.report import html

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_renders_with_no_error_and_no_request(saved, tmp_path, scheme, width):
    from playwright.sync_api import sync_playwright

    path = tmp_path / "report.html"
    path.write_text(html.render(saved), encoding="utf-8")
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install chromium, or set CHROMIUM to its path"
    requests, complaints = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(path.as_uri())
        assert "Failed" in page.inner_text("h1")
        assert page.locator(".chart svg").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (background == "rgb(255, 255, 255)") == (scheme == "light")
    assert requests == [path.as_uri()]
    assert complaints == []
