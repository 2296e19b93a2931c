"""What a visitor gets in place of the dashboard. It knows nothing of the store."""

from pathlib import Path

import jinja2
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, Response

from turnscope_dashboard.access.people import RefusedError

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1] / "markup" / "templates"),
    autoescape=True,
)


def refusal(request: HTTPConnection, error: RefusedError, link: tuple[str, str] | None) -> Response:
    """A page for a browser's window, and else JSON, which an open page shows in a dialog."""
    headers = {"cache-control": "no-store"}
    reason = str(error).encode(errors="replace").decode()
    if "text/html" not in request.headers.get("accept", ""):
        step = {"next_step": "Reload the page."} if link else {}
        return JSONResponse({"error": reason} | step, error.status, headers)
    page = _templates.get_template("refusal.html").render(reason=reason, link=link)
    return HTMLResponse(page, error.status, headers)
