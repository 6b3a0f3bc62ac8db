"""Prints the live rows of the shared table."""

import sqlite3

query = "SELECT customer, sku, title FROM products WHERE deleted_at IS NULL ORDER BY 1, 2"
for row in sqlite3.connect("catalogue.db").execute(query):
    print(*row)
