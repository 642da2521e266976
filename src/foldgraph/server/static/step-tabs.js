// The tabs about one step: what it changed, and the state after it.

import { get, stepPath } from "./api.js";
import { badge, card, h, named, notice, paged, section } from "./dom.js";
import { drawEdits } from "./edits.js";
import { drawWarning } from "./findings-tab.js";
import { count, stepName } from "./format.js";
import { link, ofKey } from "./selection.js";
import { heading } from "./step-heading.js";
import { drawTasks } from "./tasks.js";
import { drawValue } from "./value.js";

export async function changesTab(view) {
  const { step, base, thread } = view;
  const before = base ?? thread.data.byId.get(step.parent_id);
  const shown = await get(`${stepPath(thread, step.id)}/changes`, { base: before?.id });
  const byKey = [...Map.groupBy(shown.edits ?? [], (edit) => edit.path[0])];
  const warnings = view.warnings.filter((each) => each.step === step.id);
  const nothing = shown.edits
    ? "The state did not change."
    : "There is no earlier checkpoint to compare with.";
  const content = [
    heading(view, shown.next),
    warnings.length > 0 &&
      section(
        count(warnings.length, "warning"),
        warnings.map((each) => drawWarning(each)),
      ),
    section(
      base ? `Changes since ${stepName(base)}` : "Changes to the state",
      byKey.length
        ? paged(byKey, ([key, edits]) => keyCard(view, key, drawEdits(edits)))
        : h("p", { class: "faint" }, nothing),
    ),
    shown.tasks.length > 0 && drawTasks(view, "The step's tasks", shown.tasks, warnings),
    shown.following.length > 0 &&
      drawTasks(view, "The next step, which is not committed", shown.following, warnings),
  ];
  return { content };
}

export async function stateTab(view) {
  const { values, next } = await get(stepPath(view.thread, view.step.id));
  const draw = ([key, value]) =>
    keyCard(view, key, h("div", { class: "padded" }, drawValue(value)));
  const content = [
    heading(view, next),
    values.length
      ? section(count(values.length, "key"), paged(values, draw))
      : notice("The state is empty", "A run's input is applied in the step after it starts."),
  ];
  return { content };
}

function keyCard(view, key, content) {
  const reducer = view.useOf(key)?.reducer;
  const href = link({ tab: "keys", ...ofKey(key, view.step.subgraph.join("/")) });
  const title = [
    h("code", {}, key),
    reducer ? badge(reducer, "mono") : null,
    h("span", { class: "spacer" }),
    h("a", { href, "aria-label": `Why ${key}` }, "Why"),
  ];
  return named(key, card(title, content));
}
