import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import fairtrain
from fairtrain.report.numbers import Unit
from tests.support import LOANS, loans


@pytest.fixture
def chromium(tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    return lambda *arguments: (
        subprocess.run(
            [program, *flags, *arguments], capture_output=True, text=True, check=True, timeout=120
        ).stdout
    )


def words(html):
    return " ".join(re.sub(r"<(style|svg)\b.*?</\1>|<.*?>", " ", html, flags=re.DOTALL).split())


def test_the_first_page_stands_alone_and_needs_no_other_file(compas_run):
    page = (compas_run / "report.html").read_text()
    first = words(page[: page.index("</section>")])
    assert "Is there a fairer model that is as good?" in first
    assert not re.search(r"NAWB|AWB|FNR|lambda|[Rr]esistance|counterfactual|gradient", first)
    assert re.search(r"Row \d+ is typical .* would accept them with: \w+ \S+ → ", first)
    metrics = pd.read_csv(compas_run / "metrics.csv").query("split == 'test'")
    accuracy = metrics.query("metric == 'accuracy'").value
    assert "decisions that were right {:.1%} {:.1%}".format(*accuracy) in first
    efforts = metrics.query("metric == 'awb' and group == 'Female'").groupby("lambda_nawb").value
    assert "Female {:#.3g} {:#.3g}".format(*100 * efforts.mean()) in first

    headings = re.findall("<h2.*?>(.*?)</h2>", page)
    assert headings[0] == "What each feature does to the score"
    assert headings[-1].startswith("Appendix")
    assert all(link.startswith("#") for link in re.findall(r'(?:href|src)="(.*?)"', page))
    assert "a distance, not advice" in page and "true outcomes for rejected people" in page
    for text in (words(page), (compas_run / "summary.txt").read_text()):
        assert not re.search(r"\b(NaN|nan|inf)\b|0\.000\d", text)
    assert "Too few people to judge" not in page and "model in use" not in page


MEASURE = """<script>
const point = document.querySelector(".point use"); point.scrollIntoView();
const box = point.getBoundingClientRect();
const hovered = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
const found = {hover: hovered.closest(".point").querySelector("title").textContent};
const overflows = element => element.scrollWidth > element.clientWidth + 1;
found.clipped = [...document.querySelectorAll("html, .table")].filter(overflows).length;
found.bars = document.querySelectorAll(".bars rect").length;
// A window cannot be as narrow as a phone, but a frame can.
const phone = document.createElement("iframe");
phone.width = 375; document.body.append(phone);
phone.contentDocument.write(document.head.outerHTML + document.querySelector("main").outerHTML);
phone.contentDocument.close();
const inside = phone.contentDocument.querySelectorAll("html, .first, .first .table, .panels");
found.clippedOnPhone = [...inside].filter(overflows).length;
document.title = JSON.stringify(found);
</script>"""


def test_the_report_fits_a_screen_and_a_phone_and_prints(compas_run, chromium, tmp_path):
    page = (compas_run / "report.html").read_text()
    # A copy without the policy that forbids scripts, so that one can measure the layout.
    probed = re.sub("<meta http-equiv.*?>", "", page).replace("</body>", MEASURE + "</body>")
    (tmp_path / "probed.html").write_text(probed)
    dom = chromium("--dump-dom", "--window-size=1280,900", (tmp_path / "probed.html").as_uri())
    found = json.loads(re.search("<title>(.*?)</title>", dom)[1])
    assert (found["clipped"], found["clippedOnPhone"], found["bars"]) == (0, 0, 8)
    assert re.search(r"(?s)lambda=.*accuracy \d+\.\d%.*gap left \d\.\d\d", found["hover"])
    # On COMPAS other points cover the reference's, so its tooltip is read from the page.
    assert re.search(r"<title>reference[^<]*accuracy \d+\.\d%[^<]*gap left 1\.00", page)

    def printed_pages(html):
        (tmp_path / "page.html").write_text(html)
        chromium(f"--print-to-pdf={tmp_path / 'page.pdf'}", (tmp_path / "page.html").as_uri())
        return len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes()))

    assert printed_pages(page[: page.index("</section>")]) == 1
    assert 3 <= printed_pages(page) <= 7


def test_a_features_effect_is_its_partial_dependence(tmp_path):
    X, y = loans(150)

    def chance(rows):
        return (rows.income / 160_000 + 0.3 * (rows.job == "nurse") + 0.2 * (1 - rows.debt)).clip(
            0, 1
        )

    result = fairtrain.audit(chance, X, y, X_train=X, y_train=y, methods=["nn"], **LOANS)
    effects = (
        result._build_report_data()
        .with_effects({"model": result._scorer}, result._group_audit, X)
        .effects
    )
    assert {"income", "job", "age"} <= set(effects.feature)
    expected = [chance(X.assign(**{row.feature: row.value})).mean() for row in effects.itertuples()]
    np.testing.assert_allclose(effects.model, expected)


@pytest.mark.parametrize("size", 10.0 ** np.arange(-8, 3))
def test_a_unit_gives_the_largest_figure_three_digits(size):
    shown = Unit.of([np.nan, 5.99 * size, 0.0])(5.99 * size)
    assert shown.replace(".", "").lstrip("0") == "599" and len(shown) <= 5
