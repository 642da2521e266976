// The pane with the picture: which nodes are lit, zooming, and going to a node's steps.

import { byId, loader, loading } from "./dom.js";
import { nodesOf } from "./format.js";
import { Picture } from "./picture.js";
import { select } from "./selection.js";

const pane = byId("picture");
const show = loader(pane, () => pane.scrollTo((pane.scrollWidth - pane.clientWidth) / 2, 0));
let picture = null;
let view = null;
let counted = { visits: new Map() };

export function showGraph(newView) {
  view = newView;
  const { graph, shape, shapeError } = view;
  show([graph.id, view.reconnections, Boolean(shape), Boolean(shapeError)], () => {
    picture = shape && new Picture(shape, goToNode);
    if (shapeError) throw shapeError;
    light();
    return picture?.element ?? loading();
  });
  light();
}

function light() {
  const { thread, step } = view;
  const { steps, tasks = [], status } = thread?.data ?? {};
  if (steps !== counted.steps) {
    const ran = Map.groupBy(steps?.filter((each) => each.current).flatMap(nodesOf) ?? [], String);
    counted = { steps, visits: new Map([...ran].map(([id, all]) => [id, all.length])) };
  }
  const stopped = status === "busy" ? [] : tasks;
  picture?.light(
    {
      running: thread?.running ?? [],
      failed: stopped.filter((task) => task.failed).map((task) => task.node),
      waiting: stopped.map((task) => task.node),
      selected: step ? nodesOf(step) : [],
      visited: [...counted.visits.keys()],
    },
    counted.visits,
  );
}

/** Select the node's last step before the selected one, going round to its newest. */
function goToNode(id) {
  const own = view.thread?.data?.steps.filter((step) => nodesOf(step).includes(id)) ?? [];
  const step = own.findLast((each) => each.id < view.step?.id) ?? own.at(-1);
  if (step) select({ step: step.id });
}

new ResizeObserver(() => picture?.fit()).observe(pane, { box: "border-box" });
for (const [id, factor] of [
  ["zoom-in", 1.25],
  ["zoom-out", 0.8],
  ["zoom-fit", null],
]) {
  byId(id).addEventListener("click", () => picture?.zoom(factor));
}
