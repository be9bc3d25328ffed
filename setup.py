"""A shim: the configuration is in pyproject.toml."""

from setuptools import setup

setup()
