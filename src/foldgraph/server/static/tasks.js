// The tasks of a step: what each was given, and what came of it.

import { get, stepPath } from "./api.js";
import { badge, card, expandable, h, named, paged, section } from "./dom.js";
import { nodeName, spending } from "./format.js";
import { link } from "./selection.js";
import { drawRich, drawText, drawValue } from "./value.js";

const STATES = {
  failed: ["failed", "bad"],
  waiting: ["waiting", "waiting"],
  due: ["not finished", ""],
};

/** The failed tasks come first, so that one among hundreds is not lost behind "Show more". */
export function drawTasks(view, title, tasks, warnings) {
  const kinds = Map.groupBy(tasks, (task) => STATES[task.state]?.[0] ?? outcome(task));
  const counts = [...kinds].map(([kind, all]) => `${all.length.toLocaleString()} ${kind}`);
  const rank = (task) => ["waiting", "failed"].indexOf(task.state);
  const sorted = tasks.toSorted((a, b) => rank(b) - rank(a));
  const element = section(
    [title, tasks.length > 1 && ` · ${counts.join(", ")}`],
    paged(sorted, (task) => drawTask(view, task, warnings), { size: 20 }),
  );
  return named(title, element);
}

const outcome = (task) => (task.keys.length ? "wrote" : "wrote nothing");

/** An error's text, under the line that raised it. */
export const drawError = (text, place) => [
  h("pre", { dir: "auto" }, drawText(text)),
  place ? h("code", { class: "faint place" }, place) : null,
];

function drawTask(view, task, warnings) {
  const { node, state, send, label, writes, keys } = task;
  const dropped = warnings.filter((each) => each.name === "unknown-key" && each.node === node);
  const isSilent = state === "finished" && !keys.length;
  const title = [
    h("span", { class: "name" }, nodeName(node)),
    send !== null && [badge(`Send ${send}`), h("bdi", { class: "faint label" }, label)],
    state in STATES && badge(...STATES[state]),
    isSilent &&
      h(
        "span",
        { class: "faint" },
        dropped.length ? "wrote nothing that was kept" : "wrote nothing",
      ),
    writes === null && keys.length > 0 && h("span", { class: "faint" }, `wrote ${keys.join(", ")}`),
    h("span", { class: "spacer" }),
    task.spent && h("span", { class: "faint took" }, spending(task.spent)),
    task.calls.map((call, at) =>
      h("a", { href: link({ call, step: null }) }, at ? `Call ${at + 1}` : "Follow its subgraph"),
    ),
  ];
  const element = card(
    title,
    task.error ? h("div", { class: "padded" }, drawError(task.error, task.raised_at)) : null,
    task.interrupts.map(({ value }) =>
      h("dl", { class: "writes" }, h("dt", {}, "asked"), h("dd", {}, drawRich(value))),
    ),
    writes?.length > 0 &&
      h(
        "dl",
        { class: "writes" },
        writes.map(([key, value]) => [
          h("dt", {}, key),
          h("dd", { "data-id": key }, drawValue(value)),
        ]),
      ),
    task.id && expandable("input", "Input", () => drawInput(view, task), { class: "input" }),
  );
  element.classList.add("task");
  return named(`${node} ${send}`, element);
}

async function drawInput({ thread }, task) {
  const { value, knows_view } = await get(`${stepPath(thread, task.after)}/input`, {
    task: task.id,
  });
  const isWholeState = !knows_view && task.send === null && task.node !== "__start__";
  const caveat = "This is the whole state. The served code does not say which keys this node sees.";
  return [drawValue(value), isWholeState && h("p", { class: "faint" }, caveat)];
}
