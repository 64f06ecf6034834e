"""Fill the page's templates. Everything but the page's own style and script is escaped."""

import base64
import hashlib
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from xblocks_local.terminal import plain

_TEMPLATES = Path(__file__).with_name("templates")


def render(name: str, filters: dict[str, Any], /, **content: Any) -> str:
    """The template `name`.html, with the script `name`.js. `filters` are those that only this page needs."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        decimal="{:z.2f}".format,
        percent=percent,
        counted=counted,
        **filters,
    )
    style, script = (Markup((_TEMPLATES / file).read_text("utf-8")) for file in ("page.css", f"{name}.js"))
    return environment.get_template(f"{name}.html").render(
        content,
        style=style,
        script=script,
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        today=date.today().isoformat(),
    )


def percent(share: float, places: int = 1) -> str:
    """A share that is not nothing never reads as 0."""
    least = 10 ** -(places + 2)
    return f"<{least:.{places}%}" if 0 < share < least else f"{share:.{places}%}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
