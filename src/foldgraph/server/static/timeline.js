// The list of steps. Only the rows in view exist, so its length costs nothing.

import { badge, byId, fill, h, svg } from "./dom.js";
import { count, duration, stepTitle } from "./format.js";
import { lanes } from "./lanes.js";
import { select } from "./selection.js";

const [ROW, LANE, SPARE_ROWS] = [46, 13, 6];
const list = byId("steps");
let shown = { steps: [] };

/** `data` is a thread's overview; `step` and `base` are among its steps. */
export function showTimeline(data, step, base) {
  const steps = data?.steps ?? [];
  if (steps === shown.steps && step === shown.step && base === shown.base) return;
  const hasMoved = step?.id !== shown.step?.id;
  shown = { data, steps, step, base, rail: steps === shown.steps ? shown.rail : lanes(steps) };
  list.hidden = !steps.length;
  byId("step-count").textContent = steps.length ? count(steps.length, "checkpoint") : "";
  draw();
  if (hasMoved) revealSelected();
}

function revealSelected() {
  const top = shown.steps.indexOf(shown.step) * ROW;
  if (shown.step)
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW - list.clientHeight));
  draw();
}

/** Select the step that is `rows` further down. */
export function moveBy(rows) {
  const { steps, step } = shown;
  const next = steps[Math.max(0, Math.min(steps.length - 1, steps.indexOf(step) + rows))];
  if (next) select({ step: next.id }, { replace: true });
}

function draw() {
  const { steps, step } = shown;
  if (!steps.length) return fill(list);
  const top = Math.min(list.scrollTop, Math.max(0, steps.length * ROW - list.clientHeight));
  const first = Math.max(0, Math.floor(top / ROW) - SPARE_ROWS);
  const end = Math.min(steps.length, Math.ceil((top + list.clientHeight) / ROW) + SPARE_ROWS);
  const rows = steps.slice(first, end).map((each, at) => drawRow(each, first + at));
  const style = { height: `${steps.length * ROW}px`, paddingTop: `${first * ROW}px` };
  fill(list, h("div", { class: "rows", role: "presentation", style }, drawRail(first, end), rows));
  list.setAttribute("aria-activedescendant", `step-${steps.indexOf(step)}`);
}

function drawRow(step, row) {
  const { data, steps, rail } = shown;
  const parent = step.source === "loop" && data.byId.get(step.parent_id);
  const keys = [...new Set(Object.values(step.wrote).flat())].join(", ");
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
      style: { height: `${ROW}px`, paddingLeft: `${18 + rail.width * LANE}px` },
    },
    h("span", { class: "number" }, step.number),
    h(
      "span",
      { class: "what" },
      h(
        "span",
        { class: `title ${step.source}` },
        step.subgraph.map((name) => h("span", { class: "within" }, `${name} › `)),
        stepTitle(step),
      ),
      keys !== "" && h("span", { class: "keys" }, keys),
    ),
    step === shown.base && badge("base", "accent"),
    step.forked && badge("fork", "accent"),
    step.questions.length > 0 && badge("pause", "waiting"),
    step.failures.length > 0 && badge("then failed", "bad"),
    parent &&
      h(
        "span",
        { class: "took", title: "Since the checkpoint before" },
        duration(new Date(step.created_at) - new Date(parent.created_at)),
      ),
  );
}

function drawRail(first, end) {
  const { lines, lineOf, width } = shown.rail;
  const x = (row) => 18 + lineOf[row].lane * LANE;
  const y = (row) => (row - first + 0.5) * ROW;
  const paths = lines
    .filter((line) => line.last >= first && (line.from ?? line.first) < end)
    .map(({ from, first: start, last, tone }) => {
      const d =
        from === undefined
          ? `M${x(start)} ${y(start)}`
          : `M${x(from)} ${y(from)}C${x(from)} ${y(from + 0.4)} ${x(start)} ${y(from + 0.3)} ${x(start)} ${y(from + 0.7)}`;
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
  const size = { width: 18 + width * LANE, height: (end - first) * ROW };
  return svg("svg", { class: "rail", "aria-hidden": "true", ...size }, paths, dots);
}

list.addEventListener("scroll", draw);
new ResizeObserver(revealSelected).observe(list);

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
