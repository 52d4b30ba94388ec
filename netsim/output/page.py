"""Self-contained HTML pages. Any string that is not `Html` is escaped, so users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 1080px;
       margin: 0 auto; padding: 28px 24px 64px; overflow-wrap: anywhere }
h1 { font-size: 26px; line-height: 1.25; margin: 0 0 4px }
h2 { font-size: 18px; margin: 36px 0 12px; padding-bottom: 4px; border-bottom: 1px solid #d8dee4;
     break-after: avoid }
p { margin: 6px 0 }
.quiet, figcaption { color: #57606a }
.box { margin: 14px 0; padding: 8px 16px; border-left: 4px solid #57606a; background: #f6f8fa }
.good { border-color: #1a7f37; background: #effaf1 }
.bad { border-color: #cf222e; background: #fff2f0 }
.warning { border-color: #bf8700; background: #fff9e6 }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr));
        gap: 20px 32px; align-items: start }
.scroll { overflow-x: auto; overflow-wrap: normal; margin: 12px 0 }
figure { margin: 0; break-inside: avoid }
figure svg { width: 100%; height: auto; display: block }
figcaption { font-size: 13px }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 4px 18px 4px 0; border-bottom: 1px solid #eaeef2 }
th { font-weight: 600 }
.facts { width: 100% }
.facts th { white-space: nowrap; font-weight: 400; color: #57606a; width: 1% }
pre { font: 13px/1.45 ui-monospace, monospace; white-space: pre-wrap; margin: 6px 0 }
pre.file { padding: 14px 16px; background: #f6f8fa; columns: 300px }
"""


class Html(str):
    """Markup that is safe as it stands."""


def join(*children: object) -> Html:
    return Html("".join(c if isinstance(c, Html) else escape(str(c)) for c in children if c is not None))


def tag(name: str, *children: object, css: str = "", **attributes: str) -> Html:
    """An element. Children that are None are left out."""
    pairs = "".join(f' {key}="{escape(held)}"' for key, held in ({"class": css} | attributes).items() if held)
    return Html(f"<{name}{pairs}>{join(*children)}</{name}>")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    head = tag("tr", *(tag("th", cell) for cell in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body), css="scroll")


def facts(named: Mapping[str, object]) -> Html:
    """A table of names and values."""
    rows = (tag("tr", tag("th", name), tag("td", value)) for name, value in named.items())
    return tag("table", *rows, css="facts")


def grid(*cells: Html | None) -> Html:
    return tag("div", *cells, css="grid")


def figure(svg: str, caption: str = "") -> Html:
    """A plot from `plots.to_svg`."""
    return tag("figure", Html(svg), tag("figcaption", caption) if caption else None)


def page(title: str, *body: object) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}</style></head>\n{tag('body', *body)}</html>\n"
    )
