// The graph as SVG. A subgraph is laid out by itself, and is then one large node of its parent.

import { byId, svg } from "./dom.js";
import { clip, count, textWidth } from "./format.js";
import { layOut } from "./layers.js";

const [PADDING, HEADING, LOOP, ARROW, MARGIN] = [16, 34, 26, 6, 24];
const TERMINALS = new Map([
  ["__start__", "start"],
  ["__end__", "end"],
]);

export class Picture {
  #nodes = new Map();
  #zoom = null;

  constructor(shape, onChoose) {
    this.onChoose = onChoose;
    const { width, height, parts } = this.#level(shape.nodes, shape.edges, 0);
    this.size = [width + 2 * MARGIN, height + 2 * MARGIN];
    this.element = svg("svg", { viewBox: `${-MARGIN} ${-MARGIN} ${this.size.join(" ")}` }, parts);
    this.fit();
  }

  /** Fit the pane, as far as the text stays readable. */
  fit() {
    const { offsetWidth, offsetHeight } = byId("picture");
    const fitting = Math.min((offsetWidth - 2) / this.size[0], (offsetHeight - 2) / this.size[1]);
    this.scale = this.#zoom ?? Math.max(0.6, Math.min(1.1, fitting));
    this.element.setAttribute("width", this.size[0] * this.scale);
    this.element.setAttribute("height", this.size[1] * this.scale);
  }

  /** Multiply the scale; `null` goes back to fitting. */
  zoom(factor) {
    this.#zoom = factor && Math.max(0.1, Math.min(3, this.scale * factor));
    this.fit();
  }

  /** `states` holds lists of node ids under their state's name, the most important first. */
  light(states, visits) {
    for (const [id, { element, counter }] of this.#nodes) {
      const state = Object.keys(states).find((name) => states[name].includes(id)) ?? "idle";
      const times = visits.get(id) ?? 0;
      element.dataset.state = state;
      element.setAttribute("aria-label", `${id}: ${state}, ran in ${count(times, "step")}`);
      counter.textContent = times > 1 ? `×${times}` : "";
    }
  }

  /** Scroll the pane as little as brings a node into view. */
  reveal(id) {
    const [node, pane] = [this.#nodes.get(id)?.element, byId("picture")];
    if (!node?.isConnected) return;
    const [box, frame] = [node.getBoundingClientRect(), pane.getBoundingClientRect()];
    const needed = (start, end) =>
      Math.min(box[start] - frame[start] - MARGIN, Math.max(0, box[end] - frame[end] + 2 * MARGIN));
    pane.scrollBy(needed("left", "right"), needed("top", "bottom"));
  }

  #level(members, edges, depth) {
    const nameOf = (id) => id.split(":")[depth];
    const items = new Map();
    for (const [name, group] of Map.groupBy(members, (node) => nameOf(node.id))) {
      const parts = group[0].id.split(":");
      const id = parts.slice(0, depth + 1).join(":");
      const inside = edges.filter((edge) =>
        [edge.source, edge.target].every((end) => end.startsWith(`${id}:`)),
      );
      const inner = parts.length > depth + 1 && this.#level(group, inside, depth + 1);
      items.set(name, measured(id, name, inner ? [] : group[0].notes, inner));
    }
    const links = edges
      .map((edge) => ({
        ...edge,
        from: items.get(nameOf(edge.source)),
        to: items.get(nameOf(edge.target)),
        text: clip(edge.data ?? "", 24),
        width: edge.data ? textWidth(clip(edge.data, 24), 11) + 12 : 0,
      }))
      .filter(({ from, to }) => from !== to || !from.inner);
    for (const { from, to, width } of links) if (from === to) from.width += 2 * (LOOP + width);
    const nodes = [...items.values()].sort((a, b) => b.first - a.first);
    const size = layOut(nodes, links);
    return { ...size, parts: [links.map(drawEdge), nodes.map((node) => this.#draw(node))] };
  }

  #draw({ id, name, label, notes, inner, x, y, drawnWidth: width, height }) {
    const isTerminal = TERMINALS.has(name);
    const counter = svg("text", {
      class: "visits",
      x: width - (inner ? 10 : 16),
      y: inner ? 17 : -7,
    });
    const choose = () => this.onChoose(id);
    const element = svg(
      "g",
      {
        class: `node ${inner ? "subgraph" : isTerminal ? "terminal" : "plain"}`,
        "data-node": id,
        ...(!isTerminal && { role: "button", tabindex: -1 }),
        onclick: choose,
        onkeydown: (event) =>
          ["Enter", " "].includes(event.key) && (event.preventDefault(), choose()),
      },
      svg("title", {}, id),
      ["halo", "body"].map((part) =>
        svg("rect", { class: part, width, height, rx: inner || isTerminal ? 12 : 8 }),
      ),
      svg("text", { class: "name", x: inner ? 12 : width / 2, y: isTerminal ? 12 : 17 }, label),
      notes.map((note, at) => svg("text", { class: "note", x: width / 2, y: 33 + 14 * at }, note)),
      !isTerminal && counter,
    );
    this.#nodes.set(id, { element, counter });
    return moved(
      x - width / 2,
      y - height / 2,
      element,
      inner && moved((width - inner.width) / 2, HEADING, inner.parts),
    );
  }
}

const moved = (x, y, ...parts) => svg("g", { transform: `translate(${x} ${y})` }, parts);

function measured(id, name, allNotes, inner) {
  const label = TERMINALS.get(name) ?? name;
  const notes = allNotes.slice(0, 3).map((note) => clip(note, 32));
  const text = Math.max(textWidth(label, 13), ...notes.map((note) => textWidth(note, 11)));
  let [width, height] = [Math.max(76, text + 30), 34 + 14 * notes.length];
  if (TERMINALS.has(name)) [width, height] = [54, 24];
  if (inner) {
    [width, height] = [
      Math.max(text + 60, inner.width + 2 * PADDING),
      inner.height + HEADING + PADDING,
    ];
  }
  const [first, last] = [name === "__start__", name === "__end__"];
  return { id, name, label, notes, inner, width, drawnWidth: width, height, first, last };
}

function drawEdge(link) {
  const { line, head, label } = link.from === link.to ? loop(link) : curve(link);
  return svg(
    "g",
    { class: `edge ${link.conditional ? "conditional" : ""}` },
    svg("path", { class: "line", d: line }),
    svg("path", { class: "head", d: head }),
    link.text &&
      moved(
        label.x,
        label.y,
        svg("rect", { x: -link.width / 2, y: -9, width: link.width, height: 18, rx: 5 }),
        svg("text", {}, link.text),
      ),
  );
}

function curve({ points, label }) {
  const [x, y] = points.at(-1);
  const back = y > points[0][1] ? -ARROW : ARROW;
  // The line stops where the arrowhead begins.
  const stops = [
    ...points.slice(0, -1).filter(([, each]) => (y + back - each) * back < 0),
    [x, y + back],
  ];
  const pieces = stops.slice(1).map(([toX, toY], at) => {
    const [fromX, fromY] = stops[at];
    const reach = (toY - fromY) * 0.45;
    const [leaving, arriving] = [lean(stops, at) * reach, lean(stops, at + 1) * reach];
    return `C${fromX + leaving} ${fromY + reach} ${toX - arriving} ${toY - reach} ${toX} ${toY}`;
  });
  return { line: `M${stops[0]}${pieces.join("")}`, head: `M${x} ${y}l-3.5 ${back}h7z`, label };
}

/** The slope dx/dy with which to pass a point, so that the curve never overshoots the next. */
function lean(points, at) {
  if (at === 0 || at === points.length - 1) return 0;
  const [x, y] = points[at];
  const [before, after] = [points[at - 1], points[at + 1]].map(
    ([toX, toY]) => (toX - x) / (toY - y),
  );
  return before * after > 0 ? (2 * before * after) / (before + after) : 0;
}

function loop({ from, width }) {
  const [x, y] = [from.x + from.drawnWidth / 2, from.y];
  return {
    line: `M${x} ${y - 8}c${LOOP + 4} -8 ${LOOP + 4} 18 ${ARROW} 16`,
    head: `M${x} ${y + 8}l${ARROW} -3.5v7z`,
    label: { x: x + LOOP + width / 2, y },
  };
}
