"""Mermaid text, SVG and PNG, and the `draw` command."""

import re
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.runnables.graph import CurveStyle, MermaidDrawMethod, NodeStyles
from typer.testing import CliRunner

from foldgraph._cli import app
from foldgraph.graph import END, START, StateGraph

PNG = b"\x89PNG\r\n"
NAMES = [
    *("end", "subgraph", "default", "constructor", "direction TB", "%% note", "#35;", "$$x$$"),
    *('say "hi"', "a]b[c)(", "<b>x</b>&amp;", "<script>", "back\\slash\\N\\", "**b** `c`"),
    *("a b", "a_b", "a-b", "a  b", "検索", "索引", "بحث", "😀", "n3_end_", "__x__"),
]


def chain(names):
    """The names in a row, each edge labelled with the name that it leaves."""
    graph = StateGraph(dict)
    for name in names:
        graph.add_node(name, print)
    graph.add_edge(START, names[0])
    for name, following in zip(names, [*names[1:], END], strict=True):
        graph.add_conditional_edges(name, print, {name: following})
    return graph.compile()


def mermaid_nodes(text):
    """The label of each id, read by a grammar that admits no markup."""
    label = r"""(?:<p>)?((?:[^][(){}<>|"#*`\\\n]|#\d+;|#quot;|<br/>)+)(?:</p>)?"""
    found = re.findall(rf"^\t([\w\\-]+)\(\[?{label}\]?\)(?::::\w+)?$", text, re.MULTILINE)
    return {
        id: re.sub(r"#(\d+);", lambda code: chr(int(code[1])), each.replace("#quot;", "#34;"))
        for id, each in found
    }


def svg_texts(svg, kind):
    groups = ElementTree.fromstring(svg).iterfind(f".//{{*}}g[@class='{kind}']")
    return ["\n".join(text.text for text in group.iterfind("{*}text")) for group in groups]


def test_mermaid_of_a_plain_graph():
    assert chain(["a", "b"]).get_graph().draw_mermaid(with_styles=False).splitlines() == [
        "graph TD;",
        "\t__start__ --> a;",
        "\ta -. &nbsp;a&nbsp; .-> b;",
        "\tb -. &nbsp;b&nbsp; .-> __end__;",
    ]


def test_mermaid_keeps_names_as_text_and_apart():
    nodes = mermaid_nodes(chain(NAMES).get_graph().draw_mermaid())
    assert list(nodes.values()) == [START, *NAMES, END]
    assert not {"end", "subgraph", "constructor"} & nodes.keys()
    assert all(id.isascii() for id in nodes)


@settings(max_examples=40)
@given(
    st.lists(st.text(st.characters(exclude_characters=":|"), min_size=1), min_size=1, unique=True)
)
def test_any_names_give_one_node_each(names):
    drawn = chain(names).get_graph()
    assert len(mermaid_nodes(drawn.draw_mermaid())) == len(names) + 2
    assert len(svg_texts(drawn.draw_svg(), "node")) == len(names) + 2


@pytest.mark.parametrize(
    ("label", "written"),
    [
        ("a.b", "a#46;b"),
        ("a --> b", "a -#45;#62; b"),
        ("x _a_ y", "x #95;a#95; y"),
        ("%%{init}", "#37;%#123;init#125;"),
        ("direction LR", "direction#32;LR"),
    ],
)
def test_a_label_cannot_end_its_edge_or_start_a_statement(label, written):
    assert f"-. &nbsp;{written}&nbsp; .->" in chain([label]).get_graph().draw_mermaid()


def test_mermaid_options():
    text = (
        chain(["one two three"])
        .get_graph()
        .draw_mermaid(
            curve_style=CurveStyle.BASIS,
            node_colors=NodeStyles(first="fill:#ffdfba"),
            wrap_label_n_words=2,
            frontmatter_config={"title": "a: b", "config": {"theme": "dark"}},
        )
    )
    assert text.startswith(
        "---\nconfig:\n  flowchart:\n    curve: basis\n  theme: dark\ntitle: 'a: b'\n---\n"
    )
    assert "classDef first fill:#ffdfba" in text
    assert "one two&nbsp<br>&nbspthree" in text


def test_svg_keeps_names_and_labels_as_text():
    svg = chain([*NAMES, "two\nlines", "bell\x07"]).get_graph().draw_svg()
    shown = [*NAMES, "two\nlines", "bell\\x07"]
    nodes = [text.replace("\xa0", " ") for text in svg_texts(svg, "node")]
    assert sorted(nodes) == sorted(["START", *shown, "END"])
    edges = [text.replace("\xa0", " ").strip() for text in svg_texts(svg, "edge")]
    assert sorted(edges) == sorted(["", *shown])


def test_subgraphs_are_boxes():
    outer = StateGraph(dict).add_node("<end>", chain(["a", "b"])).add_edge(START, "<end>")
    drawn = outer.compile().get_graph(xray=True)
    assert svg_texts(drawn.draw_svg(), "cluster") == ["<end>"]
    assert re.search(r'subgraph \w+ \["#60;end#62;"\]\n(\t.*\n)+\tend\n', drawn.draw_mermaid())


def test_png(tmp_path):
    drawn = chain(["a", "b"]).get_graph()
    plain = drawn.draw_mermaid_png(output_file_path=tmp_path / "a.png")
    assert plain.startswith(PNG)
    assert (tmp_path / "a.png").read_bytes() == plain
    assert drawn.draw_mermaid_png(draw_method=MermaidDrawMethod.API) == plain
    for option in (
        {"background_color": "transparent"},
        {"padding": 40},
        {"node_colors": NodeStyles(default="fill:#ff0000")},
        {"curve_style": CurveStyle.STEP},
    ):
        assert drawn.draw_mermaid_png(**option) != plain
    assert drawn.draw_png(labels={"nodes": {"a": "first"}, "edges": {}}) != drawn.draw_png()
    assert drawn.draw_png(tmp_path / "b.png") is None
    assert (tmp_path / "b.png").read_bytes().startswith(PNG)
    with pytest.raises(TypeError, match="base_url"):
        drawn.draw_mermaid_png(base_url="http://localhost")


def test_notebook_display(monkeypatch):
    assert chain(["a"])._repr_mimebundle_()["image/png"].startswith(PNG)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert "'draw' extra" in chain(["a"])._repr_mimebundle_()["text/plain"]


def test_ascii(capsys):
    chain(["first", "second"]).get_graph().print_ascii()
    assert re.search(r"\| first \|.*\| second \|", capsys.readouterr().out, re.DOTALL)


def test_ascii_names_what_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_core.runnables.graph_ascii", None)
    with pytest.raises(ModuleNotFoundError, match="pip install langchain-core grandalf"):
        chain(["a"]).get_graph().draw_ascii()


@pytest.fixture
def draw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "drawn_app.py").write_text(
        "from foldgraph.graph import START, StateGraph\n"
        "inner = StateGraph(dict).add_node('deep', print).add_edge(START, 'deep').compile()\n"
        "graph = StateGraph(dict).add_node('team', inner).add_edge(START, 'team')\n"
    )
    yield lambda *args: CliRunner().invoke(app, ["draw", "drawn_app.py:graph", *args])
    sys.modules.pop("drawn_app", None)


def test_draw_command(draw, tmp_path):
    assert "__start__ --> team;" in draw().stdout
    for name in ("g.svg", "g.PNG", "g.mmd"):
        assert draw("-o", name, "--xray").exit_code == 0
    assert "deep" in svg_texts((tmp_path / "g.svg").read_bytes(), "node")
    assert (tmp_path / "g.PNG").read_bytes().startswith(PNG)
    assert "team\\3adeep(deep)" in (tmp_path / "g.mmd").read_text()


@pytest.mark.parametrize(
    ("output", "told"), [("g.pdf", ".svg, .png or .mmd"), ("missing/g.svg", "cannot write")]
)
def test_draw_command_explains_a_bad_output(draw, output, told):
    result = draw("-o", output)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert told in result.stderr
