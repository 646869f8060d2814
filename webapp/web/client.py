"""Where a request comes from."""

from ipaddress import IPv6Address, IPv6Network, ip_address
from urllib.parse import urlsplit

from flask import Flask, request
from werkzeug.middleware.proxy_fix import ProxyFix

from webapp import config


def client_address() -> str:
    """For rate limits. One IPv6 customer has a whole /64, so that counts as one address."""
    try:
        address = ip_address(request.remote_addr or "")
    except ValueError:
        return request.remote_addr or ""
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)


def is_https() -> bool:
    """Also true behind a proxy that is not trusted, when the site is reached by the name in an https BASE_URL."""
    base = urlsplit(config.current().base_url or "")
    return request.is_secure or (base.scheme == "https" and base.netloc.lower() == request.host.lower())


def install(app: Flask) -> None:
    if proxies := app.config["POSTBOOK"].trusted_proxies:
        # Each proxy adds to X-Forwarded-For, but replaces X-Forwarded-Proto.
        app.wsgi_app = ProxyFix(app.wsgi_app, x_for=proxies, x_proto=1)  # type: ignore[method-assign]
