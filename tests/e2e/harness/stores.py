"""Stores as earlier releases made them."""

import sqlite3
from pathlib import Path

STORES = Path(__file__).parent.parent / "stores"


def load_dump(name, path):
    with sqlite3.connect(path) as store:
        store.executescript((STORES / f"{name}.sql").read_text())
    store.close()
