"""Drives reports in headless Chromium: one of `traffic` with a diff and a profile, one of a checked
program with NaNs, one of a million calls, and one of KGSL."""

import re
import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def small(page):
    problems = page.locator("#problems")
    for part in ["clSetKernelArg = CL_INVALID_ARG_INDEX", "Results that differ", "add, sum"]:
        expect(problems).to_contain_text(part)

    expect(page.locator("main > :last-child")).to_contain_text("left at exit")
    expect(page.locator("#share-keys")).to_contain_text("builds")
    expect(page.locator("#build-table")).to_contain_text("gather")
    expect(page.locator("#plots")).to_contain_text("Relative error")

    launch = page.locator("#launch")
    expect(launch).to_contain_text("</script><img src=x onerror=")
    expect(launch).to_contain_text("4 of 4096 elements differ")
    assert page.locator("img").count() == 0 and page.title().startswith("run.tape")
    expect(launch.locator("tr", has_text="global_load_bytes")).to_contain_text("32,768")
    expect(launch.locator("tr", has_text="kgsl.SP.1")).to_contain_text("unavailable")

    names = page.locator("#kernel-table tbody td:first-child")
    heading = page.locator("#kernel-table").get_by_role("button", name="kernel")
    for order in [["add", "gather"], ["gather", "add"]]:
        heading.press("Enter")
        expect(names).to_have_text(order)
    page.locator("#kernel-table").get_by_role("button", name="gather").press("Enter")
    expect(launch.locator("tr", has_text="count").first).to_contain_text("7")

    launch.get_by_role("button").press("Enter")
    expect(page.locator("#picked")).to_contain_text("clEnqueueNDRangeKernel(")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#picked")).to_contain_text("clEnqueueCopyBuffer(")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#picked")).to_contain_text("queue#1")
    for key in "wad":
        changes_view(page, lambda key=key: page.keyboard.press(key))
    box = page.locator("#canvas").bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 30)
    page.mouse.down()
    changes_view(page, lambda: page.mouse.move(box["x"] + 700, box["y"] + 30))
    page.mouse.up()

    assert pixels(page.locator("#cards"), 0, 2) == [255, 0, 0, 255, 0, 255, 0, 255]
    expect(page.locator("#cards")).to_contain_text("0 1 2 3 4 5")

    keeps_long_text_in_view(page)

    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", "rgb(255, 255, 255)")
    page.locator("#theme").press("Enter")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")


def keeps_long_text_in_view(page):
    """Neither a long kernel name nor a source diff pushes anything out of its box."""
    for cell in ["#kernel-table td button", "#launch-table td:nth-child(2)"]:
        page.locator(cell).first.evaluate("it => { it.textContent = 'n'.repeat(200); }")
    name = page.locator("#kernel-table td").first.bounding_box()
    assert max(name["width"], page.locator("#launch-table td").nth(1).bounding_box()["width"]) < 600
    items = page.locator("#problems ul").first
    items.locator("li").first.evaluate("it => it.append(element('pre', '', '-old\\n+new\\n'.repeat(8)))")
    assert items.evaluate("it => it.scrollHeight <= it.clientHeight")


def pixels(place, left, count):
    picture = place.get_by_role("img", name="The image").first
    expect(picture).to_have_attribute("width", re.compile("."))
    return picture.evaluate(f"it => [...it.getContext('2d').getImageData({left}, 0, {count}, 1).data]")


def checked(page):
    first = page.locator("#problems > :first-child")
    expect(first).to_contain_text("launch 1, NaN in map, y")
    launch = page.locator("#launch")
    for part in ["Launch 1: map", "5 NaN", "2.4495", "kernel void map("]:
        expect(launch).to_contain_text(part)
    assert pixels(launch, 4, 2) == [255, 0, 255, 255, 0, 0, 0, 255]
    expect(launch.get_by_role("img", name="Histogram").first).to_be_visible()

    plot = page.get_by_role("img", name="NaN (magenta)")
    for key in ["ArrowRight"] * 3 + ["Enter"]:
        plot.press(key)
    expect(page.locator("#plots")).to_contain_text("launch 2, scale: 5 NaN")
    expect(launch).to_contain_text("Launch 2: scale")
    first.get_by_role("button").click()
    expect(launch).to_contain_text("Launch 1: map")
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def changes_view(page, action):
    page.evaluate(FRAME)
    before = page.locator("#view").inner_text()
    action()
    expect(page.locator("#view")).not_to_have_text(before)


def million(page):
    """A frame's work, and the page's elements, do not grow with the calls."""
    expect(page.locator("#facts")).to_contain_text("1,000,0")
    assert page.locator("*").count() < 1000
    page.locator("#canvas").press("ArrowRight")
    page.evaluate("() => { window.drawn = 0; CanvasRenderingContext2D.prototype.fillRect = () => window.drawn++; }")
    changes_view(page, page.locator("#zoom-in").click)
    assert 0 < page.evaluate("drawn") < 5000


def kgsl(page):
    expect(page.locator("#facts")).to_contain_text("Adreno 630")
    expect(page.locator("#launch")).to_contain_text("CP_EXEC_CS")
    expect(page.locator("#cards")).to_contain_text("GPU's last write")


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    for name in sys.argv[1:]:
        page, seen = browser.new_page(), []
        address = Path(f"{name}.html").resolve().as_uri()
        page.on("request", lambda request, seen=seen: seen.append(request.url))
        page.on("pageerror", lambda error, seen=seen: seen.append(error))
        page.on("console", lambda message, seen=seen: message.type == "error" and seen.append(message.text))
        page.goto(address, timeout=120_000)
        {"small": small, "checked": checked, "million": million, "kgsl": kgsl}[name](page)
        assert seen == [address], seen
