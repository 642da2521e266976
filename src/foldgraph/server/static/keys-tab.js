// Each key's reducer and size, and for one key its `why`.

import { get, path } from "./api.js";
import { badge, card, failure, h, notice, section, svg } from "./dom.js";
import { drawEdits } from "./edits.js";
import { bytes, count, nodeName, stepName } from "./format.js";
import { link, select } from "./selection.js";

const CAUSES = {
  input: "the run's input",
  edit: "an edit",
  caller: "the calling graph",
  default: "its default",
  cleared: "its channel, which cleared it",
  unknown: "a step that was not kept",
};

export async function keysTab(view) {
  const sizes = view.step ? await get(path`inspector/threads/${view.thread.id}/sizes`) : null;
  const keys = new Map();
  // One name is one row, described by the outermost graph that has it.
  for (const use of view.report?.keys ?? []) if (!keys.has(use.key)) keys.set(use.key, { ...use });
  for (const size of sizes?.keys ?? [])
    keys.set(size.key, { size, key: size.key, ...keys.get(size.key) });
  if (keys.has(view.key)) return oneKey(view, keys.get(view.key));
  if (!keys.size) return notice("No keys", "This graph declares no keys of state.");
  const stored =
    sizes && ` · ${count(sizes.checkpoints, "checkpoint")} stored in ${bytes(sizes.stored_bytes)}`;
  return section(
    [count(keys.size, "key"), stored],
    h(
      "div",
      { class: "card" },
      [...keys.values()].map((each) => keyRow(view, each)),
    ),
  );
}

const reducerBadge = ({ reducer, type }) =>
  type && badge(reducer ?? "last value", reducer ? "mono accent" : "");

const keyRow = (view, each) =>
  h(
    "a",
    { class: "key", href: link({ key: each.key, item: null }), "data-id": each.key },
    h(
      "span",
      { class: "what" },
      h("code", {}, each.key),
      h("small", {}, each.type, each.subgraph ? ` in ${each.subgraph}` : null),
    ),
    reducerBadge(each),
    view.step && [
      chart(view, each.size),
      h("span", { class: "size" }, each.size ? bytes(each.size.bytes) : "unset"),
    ],
  );

function lastStep(view, size) {
  const head = view.thread.data.steps.findLast((step) => !step.subgraph.length);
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
  const { key, type, size, readers = [], writers = [] } = each;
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
        h("h2", {}, h("code", {}, key), reducerBadge(each)),
        h("p", { class: "muted" }, type),
      ),
      h("a", { class: "button", href: link({ key: null, item: null }) }, "All keys"),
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
    view.step
      ? await why(view, key)
      : notice("No history yet", "Choose a thread to see who changed this key, and when."),
  ];
}

async function why({ thread, item }, key) {
  const input = h("input", {
    type: "search",
    value: item,
    "data-id": "item",
    "aria-label": "Follow one item",
    placeholder: "Follow one item: its id, or part of its text",
  });
  const onsubmit = (event) => (event.preventDefault(), select({ item: input.value || null }));

  async function page(offset) {
    const { total, changes } = await get(path`inspector/threads/${thread.id}/why`, {
      key,
      item,
      offset,
    });
    const left = total - offset - changes.length;
    const more = h(
      "button",
      { class: "more", onclick: reveal },
      `Show earlier (${left.toLocaleString()} left)`,
    );
    async function reveal({ currentTarget: button }) {
      button.disabled = true;
      const earlier = await page(offset + changes.length).catch((error) => failure(error, reveal));
      (button.closest(".failure") ?? button).replaceWith(earlier);
    }
    return h("div", { class: "stack" }, changes.map(drawChange), left > 0 && more);
  }

  const changes = await page(0).catch((error) => {
    if (error.status !== 404) throw error;
    return h(
      "p",
      { class: "faint" },
      item ? error.message : "Nothing has written this key in this thread.",
    );
  });
  return section(
    "Why: every change, newest first",
    h("form", { role: "search", onsubmit }, input),
    changes,
  );
}

function drawChange({ step, cause, writers, edits }) {
  const names = (nodes) => nodes.map(nodeName).join(", ");
  const who = CAUSES[cause] ?? names(writers.length ? writers : edits[0].by);
  const byAuthor = [
    ...Map.groupBy(edits, ({ by, send }) => names(by) + (send === null ? "" : ` (Send ${send})`)),
  ];
  return card(
    [
      h("a", { href: link({ step: step.id, tab: null, base: null }) }, stepName(step)),
      h("span", {}, `by ${who}`),
      cause === "in-place" && badge("edited in place", "waiting"),
      !step.current && badge("abandoned branch"),
    ],
    byAuthor.map(([author, own]) => [
      byAuthor.length > 1 && h("p", { class: "author" }, author),
      drawEdits(own),
    ]),
  );
}
