"""`foldgraph draw`."""

from pathlib import Path
from typing import Annotated

import typer

from foldgraph._cli.output import fail, say
from foldgraph._cli.target import Target, load_target

commands = typer.Typer()


@commands.command()
def draw(
    target: Target,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .svg, .png or .mmd file. Without it, Mermaid text is printed."
        ),
    ] = None,
    xray: Annotated[bool, typer.Option("--xray", help="Open subgraphs.")] = False,
) -> None:
    """Draw a graph as SVG, PNG or Mermaid text, on this machine."""
    kind = output.suffix.lower() if output else ".mmd"
    if kind not in (".svg", ".png", ".mmd"):
        fail(f"cannot tell the format of {str(output)!r}. End its name in .svg, .png or .mmd.")
    graph = load_target(target).get_graph(xray=xray)
    if output is None:
        say(graph.draw_mermaid().expandtabs(4).rstrip())
        return
    try:
        if kind == ".mmd":
            output.write_text(graph.draw_mermaid(), encoding="utf-8")
        elif kind == ".svg":
            graph.draw_svg(output)
        else:
            graph.draw_png(output)
    except ModuleNotFoundError as missing:
        fail(missing)
    except OSError as error:
        fail(f"cannot write {str(output)!r}: {error.strerror or error}")
    say(f"Wrote {output}")
