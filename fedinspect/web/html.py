"""A page as a response that may load nothing from elsewhere, and run only its own scripts."""

import secrets
from typing import Any

import jinja2
from starlette.responses import HTMLResponse


def page_response(template: jinja2.Template, code: int = 200, **content: Any) -> HTMLResponse:
    nonce = secrets.token_urlsafe(16)
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; connect-src 'self'; "
        "img-src 'self' data:; form-action 'self'; frame-ancestors 'none'"
    )
    headers = {"content-security-policy": policy, "cache-control": "no-store"}
    return HTMLResponse(template.render(nonce=nonce, **content).encode(errors="replace"), code, headers)
