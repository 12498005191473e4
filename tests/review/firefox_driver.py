"""Drive the system's Firefox through WebDriver BiDi.

Playwright needs its own build of Firefox. `FirefoxPage` has the methods of Playwright's `Page` that
the tests of navigation and animation use, so that those tests run unchanged in both browsers.
"""

import base64
import contextlib
import itertools
import json
import subprocess
import time
from types import SimpleNamespace

TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.02
# WebDriver's code points for the keys that are not characters.
KEY_CODES = {"Enter": "\ue006", "Escape": "\ue00c", "Space": " "}


def wait_until(get_value, description):
    """Poll `get_value` until its result is true, and return that result."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(POLL_SECONDS)
    return value


def read_server_url(profile_directory):
    """Return the URL of Firefox's BiDi server, or None if it has not started yet."""
    with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
        server = json.loads((profile_directory / "WebDriverBiDiServer.json").read_text())
        return f"ws://{server['ws_host']}:{server['ws_port']}/session"


@contextlib.contextmanager
def launch_firefox(executable, profile_directory):
    """Yield a `FirefoxSession` with a new headless Firefox."""
    from websockets.sync.client import connect

    command = [executable, "--headless", "--no-remote", "--remote-debugging-port=0"]
    command += ["--profile", profile_directory]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            url = wait_until(lambda: read_server_url(profile_directory), "Firefox to start")
            with connect(url, proxy=None, max_size=None, ping_interval=None) as socket:
                yield FirefoxSession(socket)
        finally:
            process.terminate()


class FirefoxSession:
    """A BiDi session. `messages` collects the pages' console output and uncaught errors."""

    def __init__(self, socket):
        self.messages = []
        self._socket = socket
        self._command_ids = itertools.count()
        self.send_command("session.new", capabilities={})
        self.send_command("session.subscribe", events=["log.entryAdded"])

    def send_command(self, method, **parameters):
        command_id = next(self._command_ids)
        self._socket.send(json.dumps({"id": command_id, "method": method, "params": parameters}))
        while True:
            reply = json.loads(self._socket.recv(TIMEOUT_SECONDS))
            if reply["type"] == "event":
                self.messages.append(reply["params"]["text"])
            elif reply["id"] == command_id:
                assert reply["type"] == "success", reply
                return reply["result"]


class FirefoxPage:
    """A new tab of `session`."""

    def __init__(self, session):
        self._session = session
        self._context = session.send_command("browsingContext.create", type="tab")["context"]
        self.keyboard = SimpleNamespace(press=self._press_key)

    def close(self):
        self._send_command("browsingContext.close")

    def set_viewport_size(self, size):
        self._send_command("browsingContext.setViewport", viewport=size)

    def add_init_script(self, script):
        self._session.send_command(
            "script.addPreloadScript",
            functionDeclaration=f"() => {{ {script} }}",
            contexts=[self._context],
        )

    def goto(self, url):
        self._send_command("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self._send_command("browsingContext.reload", wait="complete")

    def go_back(self):
        self._send_command("browsingContext.traverseHistory", delta=-1)

    def go_forward(self):
        self._send_command("browsingContext.traverseHistory", delta=1)

    def evaluate(self, expression):
        reply = self._session.send_command(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def screenshot(self):
        return base64.b64decode(self._send_command("browsingContext.captureScreenshot")["data"])

    def inner_text(self, selector):
        return self.evaluate(f"document.querySelector({selector!r}).innerText")

    def click(self, selector):
        box = self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect()")
        x = round(box["x"] + box["width"] / 2)
        y = round(box["y"] + box["height"] / 2)
        self._perform_actions(
            "pointer",
            {"type": "pointerMove", "x": x, "y": y},
            {"type": "pointerDown", "button": 0},
            {"type": "pointerUp", "button": 0},
        )

    def type(self, selector, text):
        self.evaluate(f"document.querySelector({selector!r}).focus()")
        for character in text:
            self._press_key(character)

    def _press_key(self, key):
        value = KEY_CODES.get(key, key)
        self._perform_actions(
            "key", {"type": "keyDown", "value": value}, {"type": "keyUp", "value": value}
        )

    def _perform_actions(self, device, *actions):
        source = {"type": device, "id": device, "actions": actions}
        self._send_command("input.performActions", actions=[source])

    def _send_command(self, method, **parameters):
        return self._session.send_command(method, context=self._context, **parameters)
