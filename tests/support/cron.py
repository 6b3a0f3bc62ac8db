"""A folder from which `holdback sync` is run, on days that the test chooses."""

import json
import os
import time

from click.testing import CliRunner

from holdback.admin.cli.main import main
from tests.support.targets import Database

FILE_SOURCE = 'kind = "file"\npath = "staff.csv"'
SQLITE_TARGET = 'kind = "sql"\nurl = "sqlite:///target.db"\ntable = "staff"'


def people(stop, start=0):
    return [f"p{number}" for number in range(start, stop)]


class Cron:
    """In this process the wall clock starts 20 days ago. Another process sees the real one, which is later."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.data, self.config = folder, folder / "data", folder / "holdback.toml"
        self.database = Database(f"sqlite:///{folder}/target.db")
        self._behind_ns, real = 20 * 86_400 * 10**9, time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: real() - self._behind_ns)
        self.configure()

    def configure(self, settings="deletion_delay = 0", source=FILE_SOURCE, target=SQLITE_TARGET):
        self.config.write_text(
            f'[server]\ndata = "data"\npartitions = 1\n[rules.staff]\n{settings}\n'
            f"[rules.staff.source]\n{source}\n[rules.staff.target]\n{target}\n"
        )

    def pass_days(self, days):
        self._behind_ns -= int(days * 86_400 * 10**9)

    def export(self, ids, header="id,name", value="Name of {}"):
        path = self.folder / "staff.csv"
        path.write_text(f"{header}\n" + "".join(f"{id},{value.format(id)}\n" for id in ids))
        os.utime(path, ns=(time.time_ns(),) * 2)

    def cli(self, *arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def text(self, *flags):
        return self.cli("sync", "staff", "--config", self.config, *flags)

    def sync(self, *flags):
        result = self.text("--json", *flags)
        return json.loads(result.stdout) | {"code": result.exit_code}

    def day(self, ids, *flags):
        """A little over a day later, a new export and a run."""
        self.pass_days(1.01)
        self.export(ids)
        return self.sync(*flags)
