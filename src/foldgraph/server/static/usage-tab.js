// The time and the tokens that a thread took, by node, by model and by step.

import { get, threadPath } from "./api.js";
import { h, named, notice, paged, section } from "./dom.js";
import { duration, nodeName, stepName, stepTitle } from "./format.js";
import { link } from "./selection.js";

export async function usageTab({ thread, steps }) {
  const { total, nodes, models } = await get(`${threadPath(thread.id)}/usage`);
  if (!nodes.length) {
    const advice = "They are kept for the server's runs, and for graphs compiled with record=True.";
    return { content: notice("No time or tokens were recorded", advice) };
  }
  const fact = (name, text) => h("div", {}, h("dt", {}, name), h("dd", {}, text));
  const timed = (sum) => ({ ...sum, ms: 1000 * sum.seconds });
  const content = [
    section(
      "The whole thread, with its failed attempts and abandoned branches",
      h(
        "dl",
        { class: "facts figures" },
        fact("Time in nodes", duration(1000 * total.seconds)),
        fact("Model calls", total.calls.toLocaleString()),
        fact("Tokens in", total.input_tokens.toLocaleString()),
        total.cached_tokens > 0 && fact("Of those cached", total.cached_tokens.toLocaleString()),
        fact("Tokens out", total.output_tokens.toLocaleString()),
      ),
    ),
    table(
      "Node",
      nodes.map((sum) => [
        `${sum.name.split(" > ").map(nodeName).join(" › ")} ×${sum.tasks}`,
        timed(sum),
      ]),
    ),
    models.length > 0 &&
      table(
        "Model",
        models.map((sum) => [`${sum.name} ×${sum.calls}`, timed(sum)]),
      ),
    table("Step", stepRows(steps)),
  ];
  return { content };
}

/** The steps that took most come first. */
function stepRows(steps) {
  const to = (step, label) =>
    h("a", { href: link({ step: step.id, tab: null, call: null }) }, label);
  const tokens = (spent) => spent.input_tokens + spent.output_tokens;
  return steps
    .flatMap((step) => [
      [() => to(step, `${stepName(step)}: ${stepTitle(step)}`), step.spent],
      [() => to(step, `unfinished, after ${stepName(step)}`), step.spent_after],
    ])
    .filter(([, spent]) => spent)
    .sort(([, a], [, b]) => tokens(b) - tokens(a) || b.ms - a.ms);
}

/** Each row is a name, or a function that draws one, and what was spent on it. */
function table(title, rows) {
  const row = (role, ...cells) =>
    h(
      "div",
      { role: "row" },
      cells.map((cell) => h("span", { role }, cell)),
    );
  const draw = ([name, { ms, input_tokens, output_tokens }]) =>
    row(
      "cell",
      typeof name === "function" ? name() : name,
      duration(ms),
      ...[input_tokens, output_tokens].map((number) => (number ? number.toLocaleString() : "–")),
    );
  const element = h(
    "div",
    { class: "card usage", role: "table", "aria-label": `By ${title.toLowerCase()}` },
    row("columnheader", title, "Time", "Tokens in", "Tokens out"),
    paged(rows, draw, { size: 20 }),
  );
  return named(title, element);
}
