"""Installing a peer apart from Holdback, since it may pin other versions of the same libraries."""

import subprocess
import sys
from pathlib import Path

from holdback.admin.cli.broker.maven import cache_folder


def own_environment(name: str, *requirements: str) -> Path:
    """Its Python. The environment is kept for later runs."""
    home = cache_folder() / name
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", *requirements], check=True)
        (home / "installed").touch()
    return home / "bin" / "python"
