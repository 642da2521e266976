// The heading of each tab that is about one step.

import { badge, h } from "./dom.js";
import { openForkDialog } from "./fork-dialog.js";
import { nodeName, stepName, stepTitle, tally } from "./format.js";
import { select } from "./selection.js";

export function whyNoFork({ status, graph }) {
  if (!graph) return "This thread's graph is not served here.";
  return status === "running" && "Wait for the run to end, or cancel it.";
}

/** `next` holds the nodes that follow the step. */
export function heading(view, next) {
  const { step, base } = view;
  const obstacle = whyNoFork(view);
  const compare = () => select({ base: base ? null : step.id, step: step.id, tab: null });
  const follow = () => select({ call: step.namespace, step: step.id });
  const button = (id, props, label) => h("button", { "data-id": id, ...props }, label);
  return h(
    "header",
    { class: "heading" },
    h(
      "div",
      {},
      h("h2", {}, stepTitle(step), !step.current && badge("abandoned branch")),
      h(
        "p",
        { class: "muted", title: `Checkpoint ${step.id}` },
        [
          stepName(step),
          new Date(step.created_at).toLocaleTimeString(),
          next.length ? `next: ${tally(next.map(nodeName))}` : "nothing next",
        ].join(" · "),
      ),
    ),
    step.namespace !== "" &&
      step.namespace !== view.call &&
      button("follow", { onclick: follow }, "Follow this call"),
    button(
      "compare",
      { title: "Compare other steps with this one", onclick: compare },
      base ? "Stop comparing" : "Compare",
    ),
    button(
      "fork",
      { disabled: Boolean(obstacle), title: obstacle, onclick: () => openForkDialog(view) },
      "Edit and fork",
    ),
  );
}
