"""The pages. Each folder here is a feature, whose `views` module has a `blueprint`."""

from importlib import import_module
from pkgutil import iter_modules

from flask import Flask

from webapp import api
from webapp.config import Config
from webapp.core import create_core
from webapp.db import waiting
from webapp.web import access, client, display, errors, headers, intake, navigation, once
from webapp.web.resume import keeping

# In this order. Any of them may answer in the view's place.
_BEFORE_A_VIEW = (
    waiting.begin_request,
    intake.limit_size,
    once.repeat_answer,
    keeping.keep_if_session_ended,
    access.guard,
    intake.check,
    once.claim,
)


def create_app(config: Config) -> Flask:
    app = create_core(config, serves_pages=True)
    for part in (client, headers, access, intake, once, errors, display):
        part.install(app)
    for step in _BEFORE_A_VIEW:
        app.before_request(step)
    app.teardown_request(waiting.end_request)
    for feature in iter_modules(__path__):
        if feature.ispkg:
            app.register_blueprint(import_module(f"{__name__}.{feature.name}.views").blueprint)
    access.register_sessionless(app, api.blueprint)
    navigation.install(app)
    return app
