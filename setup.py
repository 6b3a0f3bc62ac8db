"""Installs the top-level folders under one name: a bare `tables` or `agents` would collide with other projects."""

from setuptools import find_packages, setup

LAYERS = ("schemas", "tables", "agents", "streams", "client", "connectors", "admin")

setup(
    packages=["holdback", *(f"holdback.{name}" for name in find_packages(include=[f"{layer}*" for layer in LAYERS]))],
    package_dir={"holdback": "package", **{f"holdback.{layer}": layer for layer in LAYERS}},
)
