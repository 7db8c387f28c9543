"""Remake the README's picture: python -m tests.report.picture REPORT.html docs/river.png"""

import sys
from pathlib import Path

from tests.report.browser import launch

if __name__ == "__main__":
    report, picture = map(Path, sys.argv[1:])
    with launch() as browser:
        page = browser.new_page(viewport={"width": 1600, "height": 860}, device_scale_factor=1.5)
        page.goto(report.resolve().as_uri())
        page.locator("#river-card").screenshot(path=picture)
