release: python -m webapp migrate --deployed
web: gunicorn --config python:webapp.operations.web_server webapp.wsgi:app
worker: python worker.py
