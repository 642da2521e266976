// The pane with the picture: which nodes are lit, zooming, and going to a node's steps.

import { byId, fill, loading, notice } from "./dom.js";
import { nodeId, nodesOf } from "./format.js";
import { rove } from "./keeping.js";
import { Picture } from "./picture.js";
import { select } from "./selection.js";

const pane = byId("picture");
const settleTabStop = rove(pane, ".node[role]");
let picture = null;
let view = null;
let drawn = null;
let revealed = null;
let counted = { visits: new Map() };

export function showGraph(newView) {
  view = newView;
  const signature = JSON.stringify([view.graph?.id, view.described, view.missingGraph]);
  if (signature !== drawn) {
    [drawn, revealed] = [signature, null];
    picture = view.shape && new Picture(view.shape, goToNode);
    fill(pane, picture?.element ?? absence());
    pane.scrollTo((pane.scrollWidth - pane.clientWidth) / 2, 0);
    settleTabStop();
  }
  light();
}

function absence() {
  const { graph, missingGraph, shape_error: error } = view;
  if (missingGraph)
    return notice(
      `${missingGraph} is not served here`,
      "This thread of it can be read, but not run.",
    );
  if (!graph) return notice("No graphs", "This server was given none to serve.");
  return error ? notice("This graph cannot be drawn", error) : loading();
}

function light() {
  const { thread, steps, step, tasks, status, isFollowing } = view;
  if (steps !== counted.steps) {
    const ran = Map.groupBy(steps.filter((each) => each.current).flatMap(nodesOf), String);
    counted = { steps, visits: new Map([...ran].map(([id, all]) => [id, all.length])) };
  }
  const open = status === "running" ? [] : tasks;
  const ids = (some) => some.map((task) => nodeId(task, task.node));
  const states = {
    running: thread?.data?.lingers ? ids(open) : (thread?.running ?? []),
    failed: ids(open.filter((task) => task.state === "failed")),
    waiting: ids(open),
    selected: step ? nodesOf(step) : [],
    visited: [...counted.visits.keys()],
  };
  picture?.light(states, counted.visits);
  const { running, failed, waiting, selected } = states;
  const inPlay = isFollowing && [running, failed, waiting].find((some) => some.length);
  // The pane moves only when another node comes into play, so it can be scrolled in between.
  const [deepest] = (inPlay || selected).toSorted(
    (a, b) => b.split(":").length - a.split(":").length,
  );
  if (deepest !== revealed) picture?.reveal((revealed = deepest));
}

/** Select the node's last step before the selected one, going round to its newest. */
function goToNode(id) {
  const own = view.listed.filter((step) => nodesOf(step).includes(id));
  const step = own.findLast((each) => each.id < view.step?.id) ?? own.at(-1);
  if (step) select({ step: step.id });
}

new ResizeObserver(() => picture?.fit()).observe(pane, { box: "border-box" });
for (const [id, factor] of [
  ["zoom-in", 1.25],
  ["zoom-out", 0.8],
  ["zoom-fit", null],
]) {
  byId(id).addEventListener("click", () => (picture?.zoom(factor), picture?.reveal(revealed)));
}
