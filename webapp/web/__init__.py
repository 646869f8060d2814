"""The pages."""

from flask import Flask

from webapp.config import Config
from webapp.core import create_core


def create_app(config: Config) -> Flask:
    return create_core(config)
