"""A graph as Mermaid text, in which no name or label can be taken for syntax."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from foldgraph._drawing.parts import Edge, Group, Node, grouped, label_lines
from foldgraph.constants import END, START

if TYPE_CHECKING:
    from foldgraph._drawing.graph import Graph

_STYLES = {
    "default": "fill:#f2f0ff,line-height:1.2",
    "first": "fill-opacity:0",
    "last": "fill:#bfb6fc",
}

_RESERVED = re.compile(
    # Mermaid's keywords, then the names that every JavaScript object has, which upset its layout.
    r"end|graph|subgraph|flowchart|style|linkStyle|classDef|class|click|call|href|default"
    r"|interpolate|accTitle|accDescr|_self|_blank|_parent|_top|root|.*direction"
    r"|constructor|toString|toLocaleString|valueOf|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable|__proto__|__(define|lookup)[GS]etter__"
)

_SYNTAX = re.compile(
    r"[^\w =,?]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # outside a word, Markdown reads an underscore as emphasis
    r"|(?<![^ ]) | $"  # spaces that would be trimmed
    r"|(?<=direction) "  # "direction TB" is a statement even within quotes
)


def mermaid_text(
    graph: Graph,
    *,
    with_styles: bool,
    curve: str,
    colors: Any,
    words_per_line: int,
    front_matter: Mapping[str, Any],
) -> str:
    """The flowchart."""
    ids = _Ids(graph)
    body = [
        *_declarations(grouped(graph.nodes.values()), ids, with_styles),
        *(_edge(edge, ids, words_per_line) for edge in graph.edges),
    ]
    head = []
    if with_styles:
        config = front_matter.get("config", {})
        config = {**config, "flowchart": {**config.get("flowchart", {}), "curve": curve}}
        head = ["---", *_yaml({**front_matter, "config": config}), "---"]
        body += [f"classDef {name} {getattr(colors, name, css)}" for name, css in _STYLES.items()]
    return "\n".join([*head, "graph TD;", *(f"\t{line}" for line in body), ""])


class _Ids(dict[str, str]):
    """Mermaid's id for each node and subgraph: its own where that is safe, else a fresh one."""

    def __init__(self, graph: Graph) -> None:
        self.update((id, id) for id in graph.nodes if _is_plain(id))
        self._taken = set(self)

    def __missing__(self, id: str) -> str:
        stem = re.sub(r"[\W_]+", "_", id, flags=re.ASCII).strip("_")
        fresh, number = stem, len(self._taken)
        while fresh in self._taken or not _is_plain(fresh):
            fresh, number = f"n{number}_{stem}_", number + 1
        self._taken.add(fresh)
        self[id] = fresh
        return fresh


def _is_plain(id: str) -> bool:
    return id.isascii() and id.isidentifier() and not _RESERVED.fullmatch(id)


def _declarations(group: Group, ids: _Ids, with_styles: bool) -> Iterator[str]:
    for node in group.nodes:
        if with_styles:
            yield ids[node.id] + _shape(node)
        elif ids[node.id] != node.name:
            yield f"{ids[node.id]}[{_quoted(_text(node.name))}]"
    for name, inner in group.groups.items():
        yield f"subgraph {ids[inner.id]} [{_quoted(_text(name))}]"
        yield from (f"\t{line}" for line in _declarations(inner, ids, with_styles))
        yield "end"


def _shape(node: Node) -> str:
    if node.name in (START, END):
        style = {START: ":::first", END: ":::last"}.get(node.id, "")
        return f"([{node.name.strip('_').upper()}]){style}"
    label = _text("\n".join([node.name, *node.notes()]))
    return f"({_quoted(label)})"


def _edge(edge: Edge, ids: _Ids, words_per_line: int) -> str:
    arrow = "-.->" if edge.conditional else "-->"
    if edge.data:
        label = _text(edge.data, words_per_line)
        label = f"&nbsp;{label}&nbsp;" if _is_plain(label) else f'"&nbsp;{label}&nbsp;"'
        arrow = f"-. {label} .->" if edge.conditional else f"-- {label} -->"
    return f"{ids[edge.source]} {arrow} {ids[edge.target]};"


def _text(text: str, words_per_line: int | None = None) -> str:
    lines = label_lines(text, words_per_line)
    return "<br/>".join(_SYNTAX.sub(lambda found: f"#{ord(found[0])};", line) for line in lines)


def _quoted(label: str) -> str:
    return label if _is_plain(label) else f'"{label or " "}"'


def _yaml(mapping: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in mapping.items():
        if isinstance(value, Mapping) and value:
            yield f"{indent}{_scalar(key)}:"
            yield from _yaml(value, indent + "  ")
        else:
            yield f"{indent}{_scalar(key)}: {_scalar(value)}"


def _scalar(value: Any) -> str:
    """JSON is YAML; only words are left bare, as people write them."""
    is_word = isinstance(value, str) and value.isalpha()
    return (
        value if is_word and value.lower() not in ("true", "false", "null") else json.dumps(value)
    )
