"""What scenarios are made of: the gate under test, the servers around it, and a client that sends any bytes.

Nothing here leaves loopback. keygate is always given the test's own resolver, which knows only the
names that the test gave it.
"""

from .agent import Agent, basic, bearer
from .certificates import Authority
from .client import Connection
from .gate import Gate
from .origin import Origin
from .policies import API, OPEN, TWO_APIS, api_with
from .resolver import Resolver
from .waiting import PATIENCE, let_time_pass, wait_for, wait_until_steady
from .wire import LAST_CHUNK, chunk, head

__all__ = [
    "API", "LAST_CHUNK", "OPEN", "PATIENCE", "TWO_APIS", "Agent", "Authority", "Connection", "Gate", "Origin",
    "Resolver", "api_with", "basic", "bearer", "chunk", "head", "let_time_pass", "wait_for",
    "wait_until_steady",
]
