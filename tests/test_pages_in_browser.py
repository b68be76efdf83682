"""The report and the reader page in Chromium, opened from disk on a small laptop's screen."""

import csv
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from mri_bundles.io.tables import read_table
from mri_bundles.study.pages import album
from mri_bundles.study.reader.agreement import agreement
from reports import CASES, LOSSY, MILD, add_images, detector_report, made_up, model, report

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="install chromium")
A4_WIDTH = round((210 - 2 * 15) / 25.4 * 96)  # in CSS pixels, between the margins; Letter is wider


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a file in a new tab. The test fails if a script does, or if a page asks the network for anything."""
    context, problems = browser.new_context(viewport={"width": 1366, "height": 768}), []
    context.set_default_timeout(60_000)
    context.on("weberror", lambda error: problems.append(error.error))
    context.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request)
    )

    def visit(file):
        page = context.new_page()
        page.goto(file.as_uri())
        return page

    yield visit
    context.close()
    assert not problems


@pytest.fixture
def study(tmp_path_factory):
    return detector_report(tmp_path_factory.getbasetemp())


@pytest.fixture
def pairs(study):
    return next(study.tables.output.glob("reader/*/pairs.html"))


def seen(page, side=0):
    """The grey values on the screen in one pane, once its picture has loaded."""
    page.evaluate("Promise.all(viewer.sides.map((side) => side.image.decode())).then(() => viewer.draw())")
    return np.asarray(Image.open(io.BytesIO(page.locator(".pane").nth(side).screenshot())).convert("L"), float)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def start(page, reader):
    page.get_by_label("Your name").fill(reader)
    press(page, "Enter")
    return page


def download(page, button):
    with page.expect_download() as saved:
        button.click()
    return saved.value.path()


def test_the_first_screen_explains_itself_and_names_stay_text(visit, study):
    page = visit(study.file)
    for phrase in (
        "margin −0.05",
        "16 of 30",
        "Patients to",
        "Quote this interval",
        "k-space lines, as a scan 4 times faster",
    ):
        expect(page.get_by_text(phrase).first).to_be_in_viewport(ratio=0.99)
    assert page.title() == page.locator("h1").inner_text() == "<u>Title</u>"
    assert page.locator("main u, main i, main b:text-is('x')").count() == 0


def test_a_finding_opens_beside_r1_with_its_ring_on_the_lesion(visit, study):
    page = visit(study.file)
    assert page.locator("tr[data-open]").count() == len(study.results.changes)
    page.get_by_text("Lost lesions", exact=True).click()
    page.locator("#lost tr[data-open]").first.click()
    expect(page.locator("dialog header p")).to_have_text(f"{CASES[0]}, lesion 1 0.10 ml at 20, 80, 4 mm (RAS)")
    expect(page.locator(".label")).to_have_text(["R1 0.900, flagged", f"{LOSSY} lost: not detected"])

    def in_ring():
        ring, pane = page.locator(".ring").first.bounding_box(), page.locator(".pane").first.bounding_box()
        return seen(page)[
            round(ring["y"] + ring["height"] / 2 - pane["y"]), round(ring["x"] + ring["width"] / 2 - pane["x"])
        ]

    press(page, "+", "Shift+ArrowLeft")
    assert in_ring() > 240
    press(page, "ArrowDown")
    assert in_ring() < 200
    press(page, "h")
    expect(page.locator(".ring").first).to_be_hidden()
    press(page, "ArrowRight")
    expect(page.locator("#view-title")).to_have_text(f"{CASES[1]}, lesion 1")


def test_a_list_of_findings_can_be_searched(visit, study):
    page = visit(study.file)
    page.locator("#lost summary").click()
    page.locator("#lost input").fill("CASE05 naive")
    expect(page.locator("#lost tbody tr:visible")).to_have_text([re.compile(f"case05lesion 1{MILD}")])


def test_pictures_beyond_the_limit_come_from_the_folder_and_the_report_says_so(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(album, "EMBEDDED_BYTES", 0)
    tables = made_up(tmp_path, [model(LOSSY, kind="folder")], lambda *_: 0.9, cases=CASES[:1])
    page = visit(report(add_images(tables)).file)
    expect(page.locator(".facts")).to_contain_text("from the folder report_images/")
    page.locator(".tile").first.click()
    assert seen(page, 1).std() > 20
    shutil.rmtree(tmp_path / "report_images")
    page = visit(tmp_path / "report.html")
    page.locator(".tile").first.click()
    expect(page.get_by_role("alert")).to_contain_text("Keep its folder beside this page")


def test_a_table_is_copied_and_downloaded_with_one_row_for_each_arm(visit, study):
    page = visit(study.file)
    page.context.grant_permissions(["clipboard-read"])
    tools = page.locator("figure:has(#detection)")
    tools.get_by_text("Copy").click()
    copied = [line.split("\t") for line in page.evaluate("navigator.clipboard.readText()").strip().splitlines()]
    assert [(row[0], len(row)) for row in copied if len(row) > 1] == [
        (name, len(copied[0])) for name in ("Arm", "R1", MILD, LOSSY)
    ]
    row, scores = read_table(download(page, tools.get_by_text("CSV")))[-1], study.results.arms.iloc[-1]
    assert (row["arm"], float(row["normalised_pauc_low"])) == (LOSSY, scores["pauc_normalised_low"])


def test_the_print_has_the_lists_and_cuts_off_no_column(visit, study):
    page = visit(study.file)
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#lost tr[data-open]:visible")).to_have_count(16)
    edges = page.locator("table, .tiles, .chart img").evaluate_all(
        "all => all.map((one) => one.getBoundingClientRect().right)"
    )
    assert max(edges) <= A4_WIDTH


def test_both_sides_follow_the_mouse(visit, pairs):
    page = start(visit(pairs), "A")
    before = [seen(page, side) for side in (0, 1)]
    page.mouse.move(300, 400)
    page.mouse.down(button="right")
    page.mouse.move(300, 300)
    page.mouse.up(button="right")
    assert all(seen(page, side).mean() > 1.2 * before[side].mean() for side in (0, 1))
    press(page, "r")
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    expect(page.get_by_label("Zoom")).to_have_value("0.25")
    assert all((seen(page, side) > 0).mean() > (before[side] > 0).mean() for side in (0, 1))


def test_scrolling_follows_the_distance_and_stays_in_its_pair(visit, pairs):
    page = start(visit(pairs), "A")
    page.mouse.move(300, 400)
    for steps, slice_ in (([5] * 25, "5 of 7"), ([-120], "4 of 7"), ([120] * 9, "7 of 7")):  # a trackpad, then a mouse
        for pixels in steps:
            page.mouse.wheel(0, pixels)
        expect(page.locator("output")).to_have_text(slice_)
    expect(page.locator("#place")).to_have_text("Pair 1 of 6")


def test_grades_outlive_the_page_are_private_to_a_reader_and_reach_kappa(visit, study, pairs):
    page = start(visit(pairs), "first reader")
    press(page, "1", "ArrowRight", "3")
    page.get_by_label("Comment").press_sequentially('=2, "é"')
    page.close()

    page = start(visit(pairs), "second reader")
    expect(page.locator("#progress")).to_contain_text("0 of 6 graded")
    page = start(visit(pairs), "first reader")
    page.reload()
    expect(page.locator("#place")).to_have_text("Pair 2 of 6")
    saved = download(page, page.get_by_role("button", name="Save grades"))
    rows = list(csv.reader(saved.read_text("utf-8-sig").splitlines()))
    assert [row[1:3] for row in rows[1:4]] == [["consistent", ""], ["inconsistent", '\'=2, "é"'], ["", ""]]
    assert agreement([saved], study.tables.output)["readers"]["first reader"]["pairs"] == 2
