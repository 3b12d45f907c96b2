"""The built pages in headless Chromium. `make test` builds them first."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_build" / "quick" / "_build" / "html"
PAGES = [f"{path.parent.name}/{path.stem}" for path in ROOT.glob("chapters/*.py")]
PAGES += [f"docs/{path.stem}" for path in ROOT.glob("docs/*.md")]

# A syntax error, an unknown macro, maths that was never typeset, and TeX left in the text.
FIND_BAD_FORMULAS = r"""async () => {
    await window.MathJax?.startup?.promise;
    const all = (selector) => [...document.querySelectorAll(selector)];
    const text = document.querySelector("article").cloneNode(true);
    text.querySelectorAll("pre, code, .math, script").forEach((element) => element.remove());
    return [
        ...all("mjx-merror, mjx-mtext[style*='red']").map((e) => e.closest(".math").textContent),
        ...all(".math").filter((e) => !e.querySelector("mjx-container")).map((e) => e.textContent),
        ...(text.textContent.match(/.{0,30}(\$|\\[a-zA-Z]+).{0,30}/g) ?? []),
    ];
}"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need Chromium on the PATH (Debian: apt-get install chromium)"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.set_default_timeout(120_000)
    page.route("http*://**/*", lambda route: route.abort())  # the book must not need a network
    yield page
    page.close()


@pytest.mark.parametrize("name", sorted(PAGES))
def test_a_page_renders_and_fits_a_phone(page, name):
    page.goto((SITE / f"{name}.html").as_uri())
    assert page.evaluate(FIND_BAD_FORMULAS) == []
    assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0
    assert page.locator("article img:not([alt]), article img[alt='']").count() == 0
    assert page.locator("article .dropdown:not(.toggle-hidden)").count() == 0  # proofs are folded


@pytest.mark.parametrize(
    "fault",
    [
        r'<span class="math">\(x^2^3\)</span>',
        r'<span class="math">\(\nosuchmacro\)</span>',
        r'<span class="math">\(\frac{a\)</span>',
        r"<p>$x^2$</p>",
    ],
)
def test_a_bad_formula_is_noticed(page, fault):
    page.goto((SITE / "docs" / "notation.html").as_uri())
    assert page.evaluate(FIND_BAD_FORMULAS) == []
    page.locator("article").first.evaluate(
        "(e, html) => e.insertAdjacentHTML('beforeend', html)", fault
    )
    page.evaluate("MathJax.typesetPromise([...document.querySelectorAll('article > .math')])")
    assert page.evaluate(FIND_BAD_FORMULAS)
