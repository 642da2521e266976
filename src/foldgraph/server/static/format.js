// Numbers, times and steps in words.

export const count = (number, noun) =>
  `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export const shortId = (id) => (/^[0-9a-f-]{36}$/.test(id) ? id.slice(0, 8) : id);

export function bytes(size) {
  if (Math.abs(size) < 1000) return `${Math.round(size)} B`;
  return Math.abs(size) < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

export function duration(ms) {
  if (ms < 1000) return ms < 1 ? "<1 ms" : `${Math.round(ms)} ms`;
  if (ms < 60e3) return `${(ms / 1e3).toFixed(1)} s`;
  return ms < 3600e3 ? `${Math.round(ms / 60e3)} min` : `${Math.round(ms / 3600e3)} h`;
}

/** The time of a step or a task, after its tokens if it used any. */
export function spending({ ms, input_tokens, output_tokens }) {
  const tokens = input_tokens + output_tokens;
  return tokens ? `${count(tokens, "token")} · ${duration(ms)}` : duration(ms);
}

export function when(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { dateStyle: "medium" });
}

export const nodeName = (name) => (name === "__start__" || name === "__input__" ? "input" : name);

/** What happened in a step: the nodes that ran, or what else made the checkpoint. */
export function stepTitle(step) {
  const nodes = Object.keys(step.wrote).map(nodeName).join(", ");
  if (step.source === "input") return step.subgraph.length ? "called" : "run started";
  if (step.source === "fork") return "run again";
  if (step.source === "migration") return `migrated to version ${step.version}`;
  if (step.source === "update") return nodes ? `edit as ${nodes}` : "edit";
  const isFanOut = Object.keys(step.wrote).length === 1 && step.tasks > 1;
  return isFanOut ? `${nodes} ×${step.tasks}` : nodes || "step";
}

export const stepName = (step) => [...step.subgraph, `step ${step.number}`].join(" › ");

/** The ids, in the picture, of the nodes that ran in a step. */
export const nodesOf = (step) =>
  step.source === "loop" ? Object.keys(step.wrote).map((node) => nodeId(step, node)) : [];

export const nodeId = (step, node) => [...step.subgraph, node].join(":");

/** A task's node, after the subgraphs that it is in. */
export const nodePath = (task) => [...task.subgraph, nodeName(task.node)].join(" › ");

/** A task, with the `Send` that started it or the call of its subgraph, which `step` is in. */
export function taskName(task, step) {
  const sent = (name, send) => (Number.isInteger(send) ? `${name} (Send ${send})` : name);
  const within = sent(task.subgraph.join(" › "), step?.send);
  return [within, sent(nodeName(task.node), task.send)].filter(Boolean).join(" › ");
}

/** Names, with a count for those that recur. */
export const tally = (names) =>
  [...Map.groupBy(names, String)]
    .map(([name, all]) => (all.length > 1 ? `${name} ×${all.length}` : name))
    .join(", ");

const ruler = document.createElement("canvas").getContext("2d");
const widths = new Map();

export function textWidth(text, size) {
  const key = `${size} ${text}`;
  if (!widths.has(key)) {
    ruler.font = `500 ${size}px ${getComputedStyle(document.body).fontFamily}`;
    widths.set(key, ruler.measureText(text).width);
  }
  return widths.get(key);
}
