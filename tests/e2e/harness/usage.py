"""A model's API that reports the usage that each call names, and the calls to make to it."""

import json
import threading

from .policies import api_with

JSON = {"Content-Type": "application/json"}
PRICE = "[price small]\ninput = 3\noutput = 15\ncached = 0.3\ncache_write = 3.75\n"
MESSAGES = "https://api.test/v1/messages"


def budgeted(profile="", credential="", rule=""):
    return (api_with(credential=credential, rule=f"usage = yes\n{rule}") + PRICE
            + f"[profile default]\nrules = api\n{profile}\n")


def call(agent, url=MESSAGES, **fields):
    body = json.dumps({"model": "small", "max_tokens": 100, "messages": [], **fields})
    return agent.post(url, {**agent.auth(), **JSON}, body)


def budgets(agent):
    return agent.get("http://keygate.internal/").json()["budgets"]


class Model:
    """Each call uses 50 tokens of input, and all of its max_tokens. Clear `is_open` to hold answers back."""

    def __init__(self, origin):
        self.spent, self.is_open, self._lock = 0, threading.Event(), threading.Lock()
        self.is_open.set()
        origin.on("/v1/messages", self._answer)

    def _answer(self, request):
        asked = json.loads(request.body)
        self.is_open.wait()
        with self._lock:
            self.spent += 50 + asked["max_tokens"]
        usage = {"input_tokens": 50, "output_tokens": asked["max_tokens"]}
        request.reply(json.dumps({"model": asked["model"], "usage": usage}), headers=JSON)
