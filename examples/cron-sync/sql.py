"""Runs one statement on the example's table: python sql.py "SELECT count(*) FROM staff"."""

import sqlite3
import sys

with sqlite3.connect("directory.db") as database:
    for row in database.execute(sys.argv[1]):
        print(*row)
