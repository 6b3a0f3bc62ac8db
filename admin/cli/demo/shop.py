"""The shop at both ends of the pipeline: the catalogue that it exports, and the table that its storefront reads."""

import csv
import sqlite3
from contextlib import closing
from itertools import islice, product
from pathlib import Path
from typing import Final, NamedTuple

EXPORT: Final = "catalogue.csv"
DATABASE: Final = "storefront.db"
TABLE: Final = "products"

_SIZES = ("Small", "Tall", "Wide", "Low", "Round", "Folding", "Corner", "Slim", "Double", "Stacking")
_COLOURS = ("natural", "white", "black", "grey", "green", "blue", "red", "sand")
_WOODS = ("oak", "ash", "pine", "walnut", "birch")
_PIECES = ("desk", "shelf", "stool", "bench", "table")


class Storefront(NamedTuple):
    prices: dict[str, str]
    """By SKU, for the products that are not withdrawn."""
    withdrawn: int


class Shop:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.products = {
            f"SKU-{number}": {
                "name": f"{size} {wood} {piece}",
                "colour": colour,
                "price": f"{19 + number * 37 % 280}.00",
            }
            for number, (colour, size, wood, piece) in enumerate(product(_COLOURS, _SIZES, _WOODS, _PIECES), 1001)
        }

    def export(self, rows: int | None = None) -> None:
        """With `rows`, the file is cut off after that many, as if the export job had been killed."""
        with (self._folder / EXPORT).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, ("sku", "name", "colour", "price"))
            writer.writeheader()
            writer.writerows({"sku": sku, **fields} for sku, fields in islice(self.products.items(), rows))

    def discontinue(self, count: int) -> list[str]:
        skus = list(self.products)[:count]
        for sku in skus:
            del self.products[sku]
        return skus

    def discount(self, count: int) -> dict[str, str]:
        """Returns the new prices by SKU."""
        discounted = dict(islice(self.products.items(), count))
        for fields in discounted.values():
            fields["price"] = f"{float(fields['price']) * 0.8:.2f}"
        return {sku: fields["price"] for sku, fields in discounted.items()}

    def storefront(self) -> Storefront:
        """What is in the target's table, which is empty until the target has made it."""
        path = self._folder / DATABASE
        rows = []
        if path.exists():
            with closing(sqlite3.connect(path, timeout=30)) as database:
                if database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [TABLE]).fetchone():
                    rows = database.execute(f"SELECT id, price, deleted_at FROM {TABLE}").fetchall()
        prices = {sku: price for sku, price, deleted_at in rows if deleted_at is None}
        return Storefront(prices, len(rows) - len(prices))
