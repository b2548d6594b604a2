"""Headless Chromium, driven as a person would: by the words on its buttons, and by keys."""

import json
import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .waiting import wait_for

DESKTOP, PHONE = (1280, 800), (390, 780)

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
    # No name resolves and no other address is dialled, so nothing can leave this machine.
    "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# An open dialog makes the rest of the page inert.
FIND_CONTROL = """
    const scope = document.querySelector('dialog[open]') ?? document;
    return [...scope.querySelectorAll('button, a, summary')].find((each) => each.checkVisibility()
        && each.ariaDisabled !== 'true'
        && [each.ariaLabel, each.innerText.split('\\n')[0]].includes(arguments[0]));
"""

# What is wider than the window, or scrolls sideways within it.
FIND_OVERFLOW = """
    return [...document.querySelectorAll('html, body *')].filter((each) => each.scrollWidth > each.clientWidth
        && (each.tagName === 'HTML' || getComputedStyle(each).overflowX === 'auto'))
        .map((each) => `${each.tagName}.${each.className}`);
"""


# Controls whose words do not fit, that lie partly outside the window or what holds them, or that overlap.
FIND_CRAMPED = """
    const scope = document.querySelector('dialog[open]') ?? document;
    const controls = [...scope.querySelectorAll('.button:not(.skip), nav a, .brand, input, select')]
        .filter((each) => each.checkVisibility());
    const box = (each) => each.getBoundingClientRect();
    const isOutside = (inner, outer) => inner.left < outer.left - 1 || inner.right > outer.right + 1;
    const layer = (each) => each.closest('nav, header.bar, #toasts, .list-head, .item > footer, .item-body');
    const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
    return controls.filter((each) => (each.matches('.button') && each.scrollWidth > each.clientWidth + 1)
        || isOutside(box(each), { left: 0, right: innerWidth })
        || isOutside(box(each), box(each.parentElement))
        || controls.some((other) => other !== each && layer(other) === layer(each)
            && overlap(box(each), box(other))))
        .map((each) => each.ariaLabel ?? each.innerText);
"""

HOLD_POLLS = """
    const send = window.fetch, held = [];
    window.fetch = async (url, options) => {
        if (options.method === 'GET') {
            window.isPollHeld = true;
            await new Promise((release) => held.push(release));
            return send(url, options);
        }
        window.fetch = send;
        return send(url, options).finally(() => held.forEach((release) => release()));
    };"""


def find_programs():
    """(browser, driver), or None if either is missing."""
    programs = (shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver"))
    return programs if all(programs) else None


class Browser:
    def __init__(self, folder):
        options = webdriver.ChromeOptions()
        options.binary_location, driver = find_programs()
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # It will not start as root otherwise.
        for flag in FLAGS + as_root + [f"--user-data-dir={folder / 'profile'}"]:
            options.add_argument(flag)
        self.downloads = folder / "downloads"
        options.add_experimental_option("prefs", {"download.default_directory": str(self.downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        options.ignore_local_proxy_environment_variables()
        self.driver = webdriver.Chrome(service=Service(driver), options=options)

    def close(self):
        self.driver.quit()

    def open(self, url):
        self.driver.get(url)

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def resize(self, size):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme):
        """Sets the system's colour scheme."""
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    # Reading

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        return wait_for(lambda: self.all(selector), f"the page to have {selector}")[0]

    def texts(self, selector):
        source = "return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText)"
        return self.script(source, selector)

    def text(self, selector="body"):
        return "\n".join(self.texts(selector))

    def sees(self, words, selector="body"):
        try:
            wait_for(lambda: words in self.text(selector), f"{words!r} in {selector}")
        except AssertionError as error:
            raise AssertionError(f"{error}; the page says:\n{self.text()[:3000]}") from None

    def control(self, name):
        """The button, link or summary of that name, once it can be used."""
        return wait_for(lambda: self.script(FIND_CONTROL, name), f"a control named {name!r}")

    @property
    def focused(self):
        return self.driver.switch_to.active_element

    def overflowing(self):
        return self.script(FIND_OVERFLOW)

    def cramped(self):
        return self.script(FIND_CRAMPED)

    def use_font(self, family):
        self.script("document.documentElement.style.setProperty('--sans', arguments[0])", family)

    # Acting

    def click(self, name):
        try:
            self.control(name).click()
        except StaleElementReferenceException:
            self.control(name).click()  # The view was replaced between finding and clicking.

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def chord(self, modifier, key):
        webdriver.ActionChains(self.driver, duration=0).key_down(modifier).send_keys(key).key_up(
            modifier).perform()

    def paste(self, text):
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})

    def select_text(self, field, part):
        self.script("""const [field, part] = arguments, at = field.value.indexOf(part);
                       field.focus(); field.setSelectionRange(at, at + part.length);""", field, part)

    def hold_polls(self):
        """The page learns nothing new until it next asks for a change."""
        self.script(HOLD_POLLS)
        wait_for(lambda: self.script("return window.isPollHeld"), "the page's next poll")

    # What happened since these were last called

    def errors(self):
        """Exceptions and violations of the CSP. A refusal by the API is logged too, but is no fault."""
        def is_refusal(entry):
            return entry["source"] == "network" and "/v1/" in entry["message"].split()[0]
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] in ("SEVERE", "WARNING") and not is_refusal(entry)]

    def requested(self):
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        return [event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"]
