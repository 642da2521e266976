// The list of steps. Only the rows in view exist, so its length costs nothing.

import { badge, byId, fill, h, svg } from "./dom.js";
import { count, spending, stepTitle, textWidth } from "./format.js";
import { lanes } from "./lanes.js";
import { select } from "./selection.js";

const [ROW, LINE, LANE, SPARE_ROWS] = [46, 18, 13, 6];
/** Beside a title: the gaps, a scrollbar, and the part of a letter that each line leaves over. */
const PADDING = 48;
const list = byId("steps");
let shown = { steps: [], tops: [0] };

export function showTimeline({ thread, listed: steps, call, step, base, isFollowing }) {
  const data = thread?.data;
  const before = shown;
  showCall(call, steps, data);
  if (steps === before.steps && step === before.step && base === before.base) return;
  // Whoever has scrolled away from the newest step is not pulled back by the next.
  const isLeft = isFollowing && before.isFollowing && thread === before.thread && !isInView();
  shown = { ...before, thread, data, steps, step, base, isFollowing };
  list.hidden = !steps.length;
  if (steps !== before.steps) {
    shown.rail = lanes(steps);
    shown.warned = Map.groupBy(data?.warnings ?? [], (warning) => warning.step);
    measure();
  }
  byId("step-count").textContent = steps.length ? count(steps.length, "checkpoint") : "";
  byId("go-to").hidden = !steps.length;
  draw();
  if (step?.id !== before.step?.id && !isLeft) revealSelected();
}

function showCall(call, steps, data) {
  byId("call").hidden = !call;
  const name = steps[0] && prefix(steps[0], data).slice(0, -" › ".length);
  const text = [name, data?.calls[call]?.label].filter(Boolean).join(": ");
  byId("call-name").textContent = text || "a call that is not stored";
}

/** The subgraphs that a step is in. A call that a `Send` started has that `Send`'s number. */
function prefix({ namespace, subgraph }, data) {
  const send = data.calls[namespace]?.send;
  return subgraph
    .map((name, at) => `${name}${send >= 0 && at === subgraph.length - 1 ? ` #${send}` : ""} › `)
    .join("");
}

const indent = () => 18 + shown.rail.width * LANE;
const numberWidth = () => Math.max(14, 7 * String(shown.steps.length).length);

/** A row is as tall as its title needs. `tops` has each row's place, and then the end. */
function measure() {
  const room = Math.max(60, list.offsetWidth - indent() - numberWidth() - PADDING);
  shown.tops = [0];
  for (const step of shown.steps) {
    const lines = Math.ceil(textWidth(prefix(step, shown.data) + stepTitle(step), 13) / room);
    shown.tops.push(shown.tops.at(-1) + ROW + (lines - 1) * LINE);
  }
}

function isInView() {
  const row = shown.steps.indexOf(shown.step);
  const [top, bottom] = [list.scrollTop, list.scrollTop + list.clientHeight];
  return row < 0 || (shown.tops[row] <= bottom && shown.tops[row + 1] >= top);
}

function revealSelected() {
  const { steps, step, tops } = shown;
  const row = steps.indexOf(step);
  if (row >= 0)
    list.scrollTop = Math.min(
      tops[row],
      Math.max(list.scrollTop, tops[row + 1] - list.clientHeight),
    );
  draw();
}

/** Select a step of the outermost graph, or of the followed call, by its number. */
function goTo(event) {
  event.preventDefault();
  const [input, own] = [event.target.elements[0], shown.steps[0]?.namespace];
  const found = shown.steps.filter(
    (step) => step.namespace === own && step.number === input.valueAsNumber,
  );
  const step = found.findLast((each) => each.current) ?? found.at(-1);
  input.setCustomValidity(step ? "" : `There is no step ${input.value}.`);
  if (!input.reportValidity()) return;
  input.value = "";
  select({ step: step.id });
  revealSelected();
  list.focus();
}

/** Select the step that is `rows` further down. */
export function moveBy(rows) {
  const { steps, step } = shown;
  const next = steps[Math.max(0, Math.min(steps.length - 1, steps.indexOf(step) + rows))];
  if (next) select({ step: next.id }, { replace: true });
}

function draw() {
  const { steps, step, tops } = shown;
  if (!steps.length) return fill(list);
  const top = Math.min(list.scrollTop, Math.max(0, tops.at(-1) - list.clientHeight));
  const rowAt = (y) => tops.findLastIndex((each) => each <= y);
  const first = Math.max(0, rowAt(top) - SPARE_ROWS);
  const end = Math.min(steps.length, rowAt(top + list.clientHeight) + 1 + SPARE_ROWS);
  const rows = steps.slice(first, end).map((each, at) => drawRow(each, first + at));
  const style = { height: `${tops.at(-1)}px`, paddingTop: `${tops[first]}px` };
  fill(list, h("div", { class: "rows", role: "presentation", style }, drawRail(first, end), rows));
  list.setAttribute("aria-activedescendant", `step-${steps.indexOf(step)}`);
}

function drawRow(step, row) {
  const { data, steps, rail, tops, warned } = shown;
  const keys = [...new Set(Object.values(step.wrote).flat())].join(", ");
  const warnings = warned.get(step.id)?.length;
  return h(
    "div",
    {
      id: `step-${row}`,
      class: `step ${rail.lineOf[row].tone}`,
      role: "option",
      "aria-selected": String(step === shown.step),
      "aria-posinset": row + 1,
      "aria-setsize": steps.length,
      "data-step": step.id,
      style: { height: `${tops[row + 1] - tops[row]}px`, paddingLeft: `${indent()}px` },
    },
    h("span", { class: "number", style: { width: `${numberWidth()}px` } }, step.number),
    h(
      "span",
      { class: "what" },
      h(
        "span",
        { class: `title ${step.source}` },
        h("span", { class: "within" }, prefix(step, data)),
        stepTitle(step),
      ),
      h(
        "span",
        { class: "about" },
        h("span", { class: "keys" }, keys),
        step === shown.base && badge("base", "accent"),
        step.forked && badge("fork", "accent"),
        warnings > 0 && badge(count(warnings, "warning"), "waiting"),
        step.interrupts > 0 && badge("pause", "waiting"),
        step.failures > 0 && badge("then failed", "bad"),
        step.spent && h("span", { class: "took" }, spending(step.spent)),
      ),
    ),
  );
}

function drawRail(first, end) {
  const { tops } = shown;
  const { lines, lineOf } = shown.rail;
  const x = (row) => 18 + lineOf[row].lane * LANE;
  const y = (row, further = 0) => tops[row] - tops[first] + 14 + further * ROW;
  const paths = lines
    .filter((line) => line.last >= first && (line.from ?? line.first) < end)
    .map(({ from, first: start, last, tone }) => {
      const d =
        from === undefined
          ? `M${x(start)} ${y(start)}`
          : `M${x(from)} ${y(from)}C${x(from)} ${y(from, 0.4)} ${x(start)} ${y(from, 0.3)} ${x(start)} ${y(from, 0.7)}`;
      return svg("path", { class: tone, d: `${d}V${y(last)}` });
    });
  const dots = shown.steps.slice(first, end).map((step, at) =>
    svg("circle", {
      class: `${lineOf[first + at].tone} ${step.source}`,
      cx: x(first + at),
      cy: y(first + at),
      r: 3.5,
    }),
  );
  const size = { width: indent(), height: tops[end] - tops[first] };
  return svg("svg", { class: "rail", "aria-hidden": "true", ...size }, paths, dots);
}

list.addEventListener("scroll", draw);
new ResizeObserver(() => shown.rail && (measure(), revealSelected())).observe(list, {
  box: "border-box",
});
byId("go-to").addEventListener("submit", goTo);
byId("go-to").addEventListener("input", ({ target }) => target.setCustomValidity(""));
byId("leave-call").addEventListener("click", () => (select({ call: null }), list.focus()));

// Rows are redrawn during a run, so one may be gone by the time that the button is released.
list.addEventListener("mousedown", (event) => {
  const id = event.button === 0 && event.target.closest(".step")?.dataset.step;
  if (!id) return;
  event.preventDefault();
  list.focus();
  select(event.shiftKey ? { base: id, tab: null } : { step: id });
});

list.addEventListener("keydown", (event) => {
  const page = Math.floor(list.clientHeight / ROW);
  const moves = {
    ArrowUp: -1,
    ArrowDown: 1,
    PageUp: -page,
    PageDown: page,
    Home: -Infinity,
    End: Infinity,
  };
  if (!(event.key in moves)) return;
  event.preventDefault();
  moveBy(moves[event.key]);
});
