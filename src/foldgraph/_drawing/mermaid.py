"""A graph as Mermaid text, in which no name or label can be taken for syntax.

The text is LangGraph's, to the character, unless Mermaid would misread that. Then the characters
at fault are written as entities, and an id that is unsafe or taken is replaced by a fresh one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import yaml

from foldgraph._drawing.parts import Edge, Node, label_lines

if TYPE_CHECKING:
    from foldgraph._drawing.graph import Graph

_STYLES = {
    "default": "fill:#f2f0ff,line-height:1.2",
    "first": "fill-opacity:0",
    "last": "fill:#bfb6fc",
}

_UNSAFE_ID = re.compile(
    r"(end|graph|subgraph|flowchart|style|linkStyle|classDef|class|interpolate"
    r"|_self|_blank|_parent|_top)\b.*"
    r"|click|call|href|accTitle|accDescr|root|-.*|.*--.*|.*-|"
    # The names that every JavaScript object has upset Mermaid's layout.
    r"|constructor|toString|toLocaleString|valueOf|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable|__proto__|__(define|lookup)[GS]etter__"
)

_PLAIN_TITLE = re.compile(r"(?!default\b)\w+([ .'/+-]\w+)*(?<!direction)")

_SYNTAX = re.compile(
    r"""[][(){}<>|"#*`\\~@]"""
    r"|&(?=\w)|%(?=%)|\$(?=\$)|(?<=fa):|(?<=fa[bklrs]):"  # entities, comments, formulas, icons
    r"|(?<=[-.=])-|-(?=\.)|^[-+/]|[-/]$|(?<=^\d)\.(?= )"  # arrows, shapes and lists
    r"|(?<![^ ]) | $"  # spaces that would be trimmed
    r"|(?<=direction) (?= *(TB|TD|BT|LR|RL))"  # "direction TB" is a statement wherever it stands
)
_EMPHASIS = re.compile(r"(?<!\w)_+[^\s_].*(?<=[^\s_])_+(?!\w)", re.DOTALL)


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
    head, body = "", list(_Chart(graph, with_styles, words_per_line).lines())
    if with_styles:
        config = front_matter.get("config", {})
        config = {**config, "flowchart": {**config.get("flowchart", {}), "curve": curve}}
        head = f"---\n{yaml.safe_dump({**front_matter, 'config': config})}---\n"
        body += [f"classDef {name} {getattr(colors, name, css)}" for name, css in _STYLES.items()]
    return f"{head}graph TD;\n" + "".join(f"\t{line}\n" for line in body)


@dataclass
class _Section:
    """The lines under one path: the whole graph, a subgraph, or a node with an edge to itself."""

    nodes: list[Node] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    inner: dict[str, _Section] = field(default_factory=dict)

    def at(self, path: list[str]) -> _Section:
        return self.inner.setdefault(path[0], _Section()).at(path[1:]) if path else self


class _Chart:
    def __init__(self, graph: Graph, with_styles: bool, words_per_line: int) -> None:
        self._graph, self._with_styles, self._words_per_line = graph, with_styles, words_per_line
        ends = {"first": graph.first_node(), "last": graph.last_node()}
        self._ends = {node.id: style for style, node in ends.items() if node}
        self._taken: set[str] = set()
        self._ids = {id: self._claim(_usual_id(id)) for id in graph.nodes}

    def _claim(self, wanted: str) -> str:
        """`wanted` if it is safe and free, or else a fresh id."""
        id, number = wanted, len(self._taken)
        while id in self._taken or _UNSAFE_ID.fullmatch(id):
            id, number = f"n{number}_{re.sub(r'[^A-Za-z0-9]+', '_', wanted)}_", number + 1
        self._taken.add(id)
        return id

    def lines(self) -> Iterator[str]:
        whole = _Section()
        for edge in self._graph.edges:
            pairs = zip(edge.source.split(":"), edge.target.split(":"), strict=False)
            shared = [name for name, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
            whole.at(shared).edges.append(edge)
        for node in self._graph.nodes.values():
            whole.at(node.id.split(":")[:-1]).nodes.append(node)
        return self._section(whole)

    def _section(self, section: _Section) -> Iterator[str]:
        for node in section.nodes:
            if self._with_styles or self._ids[node.id] != _usual_id(node.id):
                yield self._node(node)
        yield from map(self._edge, section.edges)
        for name, inner in section.inner.items():
            lines = list(self._section(inner))
            is_box = lines and (inner.nodes or inner.inner)
            yield from [self._box(name), *lines, "end"] if is_box else lines

    def _box(self, name: str) -> str:
        is_plain = _PLAIN_TITLE.fullmatch(name) and _text(name) == name
        is_safe = is_plain and not any(map(_UNSAFE_ID.fullmatch, name.split()))
        id = self._claim(name if is_safe else "")
        return f"subgraph {id}" if id == name else f'subgraph {id} ["{_text(name) or " "}"]'

    def _node(self, node: Node) -> str:
        name = node.name.rpartition(":")[2]
        notes = [f"{key} = {text}" for key, text in _shown(node.metadata or {})]
        label = _text(name) or "#32;"
        if name.startswith("_") and name.endswith("_"):
            label = f"<p>{_text(name, is_markdown=False)}</p>"
        if notes:
            small = _text("\n".join(notes)).replace("<br/>", "\n")
            label += f"<hr/><small><em>{small}</em></small>"
        id, end = self._ids[node.id], self._ends.get(node.id)
        return f"{id}([{label}]):::{end}" if end else f"{id}({label})"

    def _edge(self, edge: Edge) -> str:
        arrow = "-.->" if edge.conditional else "-->"
        if edge.data is not None:
            label = _text(edge.data, self._words_per_line).replace("<br/>", "&nbsp<br>&nbsp")
            label = label.replace(".", "#46;") if edge.conditional else label  # it ends the arrow
            start, end = ("-.", ".->") if edge.conditional else ("--", "-->")
            arrow = f"{start} &nbsp;{label}&nbsp; {end}"
        return f"{self._ids[edge.source]} {arrow} {self._ids[edge.target]};"


def _usual_id(id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"\\{ord(found[0]):x}", id)


def _shown(metadata: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The entries that are scalars, or collections of them."""
    for key, value in metadata.items():
        items = value if isinstance(value, list | tuple | set) else [value]
        if all(isinstance(item, str | int | float) for item in items):
            texts = map(str, items)
            yield key, ", ".join(sorted(texts) if isinstance(value, set) else texts)


def _text(text: str, words_per_line: int | None = None, *, is_markdown: bool = True) -> str:
    lines = [_SYNTAX.sub(_entity, line) for line in label_lines(text, words_per_line)]
    escaped = "<br/>".join(lines)
    return escaped.replace("_", "#95;") if is_markdown and _EMPHASIS.search(text) else escaped


def _entity(found: re.Match[str]) -> str:
    return "#quot;" if found[0] == '"' else f"#{ord(found[0])};"
