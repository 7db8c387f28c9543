"""A page that is served again and again from a growing history, in Chromium."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.report.histories import family_history, snapshot
from tidemix.report.history import History
from tidemix.report.page import render_history


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.down:
            return self.send_error(503)
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(render_history(self.server.history, live=True).encode())


@pytest.fixture
def server(page):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.history, server.down = History(), False
        Thread(target=server.serve_forever, args=[0.02]).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        yield server
        server.shutdown()


def publish(server, page, messages):
    for message in messages:
        server.history.add(message)
    page.clock.run_for(10_000)


def test_a_reader_at_the_newest_period_is_carried_along(server, page):
    publish(server, page, [*family_history()[:10], snapshot(1)])
    expect(page.locator("#now")).to_have_text("5 Jan 2026, 09:00")
    publish(server, page, [*family_history()[10:], snapshot(2)])
    expect(page.locator("#now")).to_have_text("5 Jan 2026, 19:00")
    expect(page.locator("#readout h3")).to_have_text("Version 2")


def test_a_reader_in_the_past_keeps_their_period_topic_and_focus(server, page):
    publish(server, page, family_history()[:10])
    page.fill("#search", "spill")
    page.click("#panel .topic")
    publish(server, page, family_history()[10:])
    expect(page.locator("#panel")).to_contain_text("Heirs")
    expect(page.locator("#panel h3")).to_have_text("pipeline, oil, spill")
    expect(page.locator("#now")).to_have_text("5 Jan 2026, 05:00")
    expect(page.locator("#panel .back")).to_be_focused()


def test_the_page_says_when_the_daemon_is_away_and_recovers(server, page):
    server.down = True
    publish(server, page, [])
    expect(page.locator("#live")).to_contain_text("not answering")
    server.down = False
    publish(server, page, [snapshot(1)])
    expect(page.locator("#live")).to_have_text("Live")
    expect(page.locator("#blend")).to_be_visible()
