"""What responses share: JSON, and the security policy of a page without scripts."""

from collections.abc import Iterable

from flask import Response

from connectors.common import jsontext


def as_json(value: object, status: int = 200, mimetype: str = "application/json") -> Response:
    return Response(jsontext.dump(value), status, mimetype=mimetype)


def page_policy(picture_origins: Iterable[str] = ()) -> str:
    pictures = " ".join(["'self'", "data:", *sorted(picture_origins)])
    return (
        f"default-src 'none'; style-src 'self'; img-src {pictures}; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    )


def as_csv(lines: Iterable[str], file_name: str) -> Response:
    response = Response(lines, mimetype="text/csv", headers={"Cache-Control": "no-store"})
    response.headers.set("Content-Disposition", "attachment", filename=file_name)
    return response
