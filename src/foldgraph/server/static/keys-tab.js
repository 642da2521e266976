// Each key's reducer and size, and for one key its `why`.

import { get, threadPath } from "./api.js";
import { badge, card, failure, fill, h, named, notice, section, svg } from "./dom.js";
import { drawEdits } from "./edits.js";
import { bytes, count, nodeName, stepName } from "./format.js";
import { keepTyped } from "./keeping.js";
import { link, ofKey, select } from "./selection.js";

const CAUSES = {
  input: "the run's input",
  edit: "an edit",
  caller: "the calling graph",
  default: "its default",
  cleared: "its channel, which cleared it",
  migration: "a migration",
  unknown: "a step that was not kept",
};
const PAGE = 25;

/** How many changes of which key are on show, which outlasts the next step of a run. */
let revealed = {};

export async function keysTab(view) {
  const sizes = view.steps.length ? await get(`${threadPath(view.thread.id)}/sizes`) : null;
  const keys = keysOf(view.report?.keys ?? [], sizes?.keys ?? []);
  const chosen = keys.find(
    ({ key, subgraph }) => key === view.key && subgraph === (view.within ?? ""),
  );
  if (chosen) return { content: await oneKey(view, chosen) };
  if (!keys.length) return { content: notice("No keys", "This graph declares no keys of state.") };
  const stored =
    sizes && ` · ${count(sizes.checkpoints, "checkpoint")} stored in ${bytes(sizes.stored_bytes)}`;
  const rows = keys.map((each) => keyRow(each, view));
  return {
    content: section([count(keys.length, "key"), stored], h("div", { class: "card" }, rows)),
  };
}

/** The declared keys and the stored ones, the largest first. Each graph has keys of its own. */
function keysOf(uses, sizes) {
  const name = (subgraph, key) => JSON.stringify([subgraph, key]);
  const keys = new Map(uses.map((use) => [name(use.subgraph, use.key), use]));
  for (const size of sizes) {
    const [key, subgraph] = [size.key, size.subgraph.join("/")];
    keys.set(name(subgraph, key), { ...keys.get(name(subgraph, key)), key, subgraph, size });
  }
  const larger = (measure) => (a, b) => (b.size?.[measure] ?? 0) - (a.size?.[measure] ?? 0);
  return [...keys.values()].sort(larger("peak")).sort(larger("bytes"));
}

const reducerBadge = ({ reducer, type }) =>
  type && badge(reducer ?? "last value", reducer ? "mono accent" : "");

const keyRow = ({ key, subgraph, size, ...use }, view) =>
  h(
    "a",
    { class: "key", href: link(ofKey(key, subgraph)), "data-id": `${subgraph} ${key}` },
    h("span", { class: "what" }, keyName(key, subgraph), h("small", {}, use.type)),
    reducerBadge(use),
    view.steps.length > 0 && [
      chart(view, size),
      h(
        "span",
        { class: "size" },
        size ? bytes(size.bytes) : "unset",
        size && h("small", {}, `peak ${bytes(size.peak)}`),
      ),
    ],
  );

const keyName = (key, subgraph) =>
  h("code", {}, subgraph !== "" && h("span", { class: "within" }, `${subgraph} › `), key);

function lastStep(view, size) {
  const head = view.steps.findLast((step) => !step.subgraph.length);
  return Math.max(size.points.at(-1)[0], size.subgraph.length ? 0 : head.number);
}

/** The size holds from each point to the next, so the line is a staircase. */
function chart(view, size) {
  const frame = { class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  if (!size) return svg("svg", frame);
  const { points, peak } = size;
  // Each call of a subgraph counts its steps anew, so there the changes are spaced evenly.
  const steps = points.map(([step], at) => (size.subgraph.length ? at : step - points[0][0]));
  const span = 1 + (size.subgraph.length ? steps.at(-1) : lastStep(view, size) - points[0][0]);
  const stairs = points
    .map(([, held], at) => `H${(100 * steps[at]) / span}V${100 - (94 * held) / peak}`)
    .join("");
  return svg(
    "svg",
    { ...frame, role: "img", "aria-label": `Size over time, at most ${bytes(peak)}` },
    svg("path", { class: "area", d: `M0 100${stairs}H100V100z` }),
    svg("path", { class: "line", d: `M0 ${100 - (94 * points[0][1]) / peak}${stairs}H100` }),
  );
}

async function oneKey(view, each) {
  const { key, subgraph, type, size, readers = [], writers = [] } = each;
  const fact = (name, text) => h("div", {}, h("dt", {}, name), h("dd", {}, text));
  const nodes = (known, unsure) => {
    const perhaps = unsure.filter((node) => !known.includes(node)).join(", ");
    return (
      [known.join(", "), perhaps && `perhaps ${perhaps}`].filter(Boolean).join("; ") || "no node"
    );
  };
  return [
    h(
      "header",
      { class: "heading" },
      h(
        "div",
        {},
        h("h2", {}, keyName(key, subgraph), reducerBadge(each)),
        h("p", { class: "muted" }, type),
      ),
      h("a", { class: "button", href: link(ofKey(null)) }, "All keys"),
    ),
    type &&
      h(
        "dl",
        { class: "facts" },
        fact("Written by", nodes(writers, view.report.unknown_writers)),
        fact("Read by", nodes(readers, view.report.unknown_readers)),
      ),
    size &&
      section(
        "Size over time",
        h(
          "div",
          { class: "card padded" },
          h(
            "dl",
            { class: "facts figures" },
            fact("Now", bytes(size.bytes)),
            size.items !== null && fact("Items", size.items.toLocaleString()),
            fact("Peak", bytes(size.peak)),
            fact("Growth per step", bytes(size.growth)),
          ),
          chart(view, size),
          !size.subgraph.length &&
            h(
              "div",
              { class: "axis" },
              h("span", {}, `step ${size.points[0][0]}`),
              h("span", {}, `step ${lastStep(view, size)}`),
            ),
        ),
      ),
    view.steps.length
      ? await why(view, key, subgraph)
      : notice("No history yet", "Choose a thread to see who changed this key, and when."),
  ];
}

async function why({ thread, item }, key, subgraph) {
  const input = h("input", {
    type: "search",
    value: item,
    "aria-label": "Follow one item",
    placeholder: "Follow one item: its id, or part of its text",
  });
  const onsubmit = (event) => (event.preventDefault(), select({ item: input.value || null }));
  const subject = JSON.stringify([thread.id, subgraph, key, item]);
  if (revealed.subject !== subject) revealed = { subject, limit: PAGE };
  const list = h("div", { class: "stack" });

  async function load() {
    const query = { key, subgraph, item, limit: revealed.limit };
    const { total, changes } = await get(`${threadPath(thread.id)}/why`, query);
    const left = total - changes.length;
    const more = h(
      "button",
      { class: "more", onclick: reveal },
      `Show earlier (${left.toLocaleString()} left)`,
    );
    const draw = (change) => drawChange(change, thread.data.byId.get(change.step));
    fill(
      list,
      changes.filter(({ step }) => thread.data.byId.has(step)).map(draw),
      left > 0 && more,
    );
  }

  function reveal() {
    revealed.limit *= 2;
    load().catch((error) => fill(list, failure(error, reveal)));
  }

  await load().catch((error) => {
    if (error.status !== 404) throw error;
    const told = item ? error.message : "Nothing has written this key in this thread.";
    fill(list, h("p", { class: "faint" }, told));
  });
  return section(
    "Why: every change, newest first",
    h("form", { role: "search", onsubmit }, keepTyped(input, "item")),
    list,
  );
}

function drawChange({ cause, writers, edits }, step) {
  const names = (nodes) => nodes.map(nodeName).join(", ");
  const who = CAUSES[cause] ?? names(writers.length ? writers : edits[0].by);
  const byAuthor = [
    ...Map.groupBy(edits, ({ by, send }) => names(by) + (send === null ? "" : ` (Send ${send})`)),
  ];
  const element = card(
    [
      h("a", { href: link({ step: step.id, tab: null, base: null, call: null }) }, stepName(step)),
      h("span", {}, `by ${who}`),
      cause === "in-place" && badge("edited in place", "waiting"),
      !step.current && badge("abandoned branch"),
    ],
    byAuthor.map(([author, own]) => [
      byAuthor.length > 1 && h("p", { class: "author" }, author),
      drawEdits(own),
    ]),
  );
  return named(step.id, element);
}
