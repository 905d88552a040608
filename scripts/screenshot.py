"""Take a screenshot of a report's verdict and some of its sections, for the README."""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

WIDTH, SCALE, COLOURS = 1000, 1.5, 256


def screenshot(report: Path, sections: list[str], chromium: str) -> Image.Image:
    selectors = ", ".join(f"#{name}" for name in sections)
    css = f"main > :not({selectors}), footer, #bytes > .map ~ *, .hint {{ display: none }}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1}, device_scale_factor=SCALE)
        page.goto(report.resolve().as_uri())
        page.add_style_tag(content=css)
        return Image.open(io.BytesIO(page.screenshot(full_page=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("png", type=Path)
    parser.add_argument("--sections", nargs="+", default=["remedies", "bytes"], metavar="ID")
    args = parser.parse_args()
    if not args.report.is_file():
        parser.error(f"{args.report} is not a file")
    if not (chromium := shutil.which("chromium")):
        parser.error("chromium is not on PATH")
    picture = screenshot(args.report, args.sections, chromium).convert("RGB")
    picture.quantize(COLOURS).save(args.png, optimize=True)


if __name__ == "__main__":
    main()
