from contextlib import suppress
from functools import partial

import pytest
import urllib3
from selenium.common import StaleElementReferenceException
from selenium.webdriver.support.wait import WebDriverWait

from queueworker.sandbox.processes import free_port
from tests.support.browser import chromium
from tests.support.rig import until


class Dashboard:
    def __init__(self, rig, env=None):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self._pool = rig.enter_context(urllib3.PoolManager(retries=False))
        rig.spawn("dashboard", "--listen", address, env=env)
        until(lambda: self._is_up())

    def request(self, path, method="GET", **headers):
        return self._pool.request(
            method, self.url + path, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )

    def _is_up(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self.request("/healthz").status == 200


@pytest.fixture
def open_dashboard(rig):
    return lambda env=None: Dashboard(rig, env)


@pytest.fixture
def browser():
    with chromium() as browser:

        def shows(text):
            until(lambda: text in browser.execute_script("return document.body.innerText"), 30)

        def on(selector, action):
            """A refresh may replace an element between finding it and acting on it."""
            wait = WebDriverWait(browser, 30, ignored_exceptions=[StaleElementReferenceException])
            wait.until(lambda _: action(browser.find_element("css selector", selector)) or True)

        browser.shows, browser.on = shows, on
        browser.text = partial(
            browser.execute_script, "return document.querySelector(arguments[0]).innerText"
        )
        browser.click = lambda selector: on(selector, lambda element: element.click())
        browser.type = lambda selector, text: on(selector, lambda element: element.send_keys(text))
        yield browser
