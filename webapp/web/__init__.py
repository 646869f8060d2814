"""The pages. Each folder here is a feature, whose `views` module has a `blueprint`."""

from importlib import import_module
from pkgutil import iter_modules

from flask import Flask

from webapp import api
from webapp.config import Config
from webapp.core import create_core
from webapp.web import access, client, display, errors, headers, intake, navigation


def create_app(config: Config) -> Flask:
    app = create_core(config)
    # In this order: nobody's upload is read before they are known to be allowed.
    for part in (client, headers, access, intake, errors, display):
        part.install(app)
    for feature in iter_modules(__path__):
        if feature.ispkg:
            app.register_blueprint(import_module(f"{__name__}.{feature.name}.views").blueprint)
    access.register_sessionless(app, api.blueprint)
    navigation.install(app)
    return app
