"""Customers' exports, a template that syncs them to one table, and what that table holds."""

import os
import sqlite3
from contextlib import closing, suppress

TOKEN = "the-token-of-support"
TOKENS = f'tokens.oncall = {{token = "{TOKEN}", role = "support"}}\n'


def template(folder, *, settings="deletion_delay = 0", url=None, target=""):
    return f"""
[templates.shop]
{settings}
variables.customer = "[0-9a-zA-Z]+"
source = {{kind = "file", path = "{folder}/{{{{customer}}}}.csv"}}
[templates.shop.target]
kind = "sql"
url = "{url or f"sqlite:///{folder}/shop.db"}"
table = "products"
scope.customer = "{{{{customer}}}}"
{target}
"""


def export(folder, customer, ids):
    (folder / "draft").write_text("id,title\n" + "".join(f"{id},of {customer}\n" for id in ids))
    os.replace(folder / "draft", folder / f"{customer}.csv")


def live(folder):
    """By customer, the ids of the live rows as one word."""
    query = "SELECT customer, id FROM products WHERE deleted_at IS NULL ORDER BY 1, 2"
    found = {}
    with closing(sqlite3.connect(folder / "shop.db", timeout=30)) as database, suppress(sqlite3.OperationalError):
        for customer, id in database.execute(query):
            found[customer] = found.get(customer, "") + id
    return found
