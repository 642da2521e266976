// Ties the selection and the server's data together into one `view`, which every pane draws from.

import { get } from "./api.js";
import { showAttention } from "./attention.js";
import { showDetails } from "./details.js";
import { badge, byId, failure, fill, h, loading, notice } from "./dom.js";
import { shortId } from "./format.js";
import { showGraph } from "./graph-pane.js";
import { describe, graphs, loadGraphs } from "./graphs.js";
import { openRunDialog } from "./run-dialog.js";
import { ofKey, ofThread, onSelect, select, selection } from "./selection.js";
import { signOut } from "./sign-in.js";
import "./theme.js";
import { showThreadTools } from "./thread-tools.js";
import { loadThreads, showThreads } from "./threads.js";
import { moveBy, showTimeline } from "./timeline.js";
import { watch } from "./watch.js";

const LIST_PAUSE = 3000;
const NONE = [];

let view = {};
let reconnections = 0;
let drawnFrame = "";

function render() {
  const before = view;
  view = viewOf(selection(), before);
  if (view.graph && view.graph !== before.graph) describe(view.graph).then(render);
  // The list is read every few seconds anyway. This makes it prompt for the thread on show.
  const isNews = ["graph", "thread", "status", "isFailing"].some(
    (name) => view[name] !== before[name],
  );
  if (isNews) refreshThreads();
  showFrame();
  showThreadTools(view);
  showThreads();
  showGraph(view);
  showTimeline(view);
  showAttention(view);
  showDetails(view);
}

function viewOf(chosen, before) {
  const thread = watch(chosen.thread, render);
  const data = thread?.data;
  const { steps = NONE, tasks = NONE, warnings = NONE } = data ?? {};
  const byName = (id) => graphs.find((each) => each.id === id);
  const shownGraph = byName(chosen.graph) ?? byName(before.graph?.id) ?? graphs[0];
  // Another program's thread names no graph. It is not drawn on one that lacks its nodes.
  const fitting = data?.fitting_graphs.map(byName).filter(Boolean) ?? [];
  const likely = fitting.includes(shownGraph) ? shownGraph : (fitting[0] ?? shownGraph);
  const graph = data?.graph ? byName(data.graph) : likely;
  const isSameList = steps === before.steps && chosen.call === before.call;
  const listed = isSameList ? before.listed : stepsOfCall(steps, chosen.call);
  const step = chosen.step ? data?.byId.get(chosen.step) : listed.at(-1);
  const subgraph = step?.subgraph.join("/") ?? "";
  const known = graph?.known;
  return {
    ...chosen,
    ...known,
    described: graph ? known?.version : "no graph",
    missingGraph: graph ? null : data?.graph,
    reconnections,
    graph,
    thread,
    steps,
    listed,
    tasks,
    warnings,
    step,
    base: data?.byId.get(chosen.base),
    status: data?.status,
    isFollowing: !chosen.step,
    isFailing: Boolean(thread?.error),
    absence: step ? null : absence(thread),
    useOf: (key) => known?.report?.keys.find((use) => use.key === key && use.subgraph === subgraph),
  };
}

/** The steps of one call of a subgraph, with those of the calls inside it. */
const stepsOfCall = (steps, call) =>
  call ? steps.filter(({ namespace }) => `${namespace}|`.startsWith(`${call}|`)) : steps;

/** Why there is no step to show, as a title and advice; null while that is not known. */
function absence(thread) {
  if (!thread) return ["No thread selected", "Choose a thread, or start one with New run."];
  if (!thread.data) return thread.error && ["This thread cannot be shown", thread.error.message];
  if (thread.data.steps.length) return ["No such step", "It may have been pruned. Choose another."];
  return ["No steps yet", "They appear as a run commits them."];
}

function showFrame() {
  const { graph, thread, status, steps, described, isFollowing } = view;
  const isLoading = Boolean(thread && !thread.data && !thread.error);
  const ids = graphs.map(({ id }) => id);
  const parts = [
    ids,
    graph?.id,
    thread?.id,
    status,
    !steps.length,
    described,
    isFollowing,
    isLoading,
  ];
  if (JSON.stringify(parts) === drawnFrame) return;
  drawnFrame = JSON.stringify(parts);
  document.title = [thread && shortId(thread.id), graph?.id, "foldgraph"]
    .filter(Boolean)
    .join(" · ");
  const menu = byId("graphs");
  if (JSON.stringify([...menu.options].map(({ value }) => value)) !== JSON.stringify(ids))
    fill(
      menu,
      ids.map((id) => h("option", { value: id }, id)),
    );
  Object.assign(menu, { hidden: !ids.length, value: graph?.id });
  byId("new-run").disabled = !graph?.known;
  byId("follow").hidden = isFollowing;
  fill(byId("status"), status && [h("code", {}, thread.id), badge(status, status)]);
  const empty = notice("No steps", "A thread's steps, forks and subgraphs line up here.");
  fill(byId("no-steps"), !steps.length && (isLoading ? loading() : empty));
}

const refreshThreads = () => watchForTrouble(loadThreads(view.graph?.id ?? null));

async function refreshAll() {
  const isNewList = await loadGraphs();
  const isNewCode = view.graph && graphs.includes(view.graph) && (await describe(view.graph));
  if (isNewList || isNewCode) render();
  await loadThreads(view.graph?.id ?? null);
}

async function watchForTrouble(request) {
  const trouble = await request.then(
    () => view.thread?.data && view.thread.error,
    (error) => error,
  );
  const hadTrouble = !byId("trouble").hidden;
  byId("trouble").hidden = !trouble;
  byId("trouble").textContent = trouble ? `${trouble.message} Trying again…` : "";
  if (hadTrouble && !trouble) {
    reconnections++;
    render();
  }
}

const SHORTCUTS = {
  j: () => moveBy(1),
  k: () => moveBy(-1),
  n: () => openRunDialog(view),
  g: () => byId("go-to").elements[0].focus(),
  "/": () => byId("filters").elements.text.focus(),
};

function onShortcut(event) {
  const isTyping = event.target.closest?.("input, textarea, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
}

async function start() {
  fill(byId("picture"), loading());
  try {
    const { name } = await get("inspector/user");
    const leave = h("button", { class: "quiet", onclick: signOut }, "Sign out");
    fill(byId("user"), name !== null && [h("bdi", {}, name), leave]);
    await loadGraphs();
  } catch (error) {
    return fill(byId("picture"), failure(error, start));
  }
  byId("graphs").onchange = ({ target }) =>
    select({ graph: target.value, ...ofKey(null), ...ofThread(null) });
  byId("new-run").onclick = () => openRunDialog(view);
  byId("follow").onclick = () => (select({ step: null }), byId("steps").focus());
  addEventListener("keydown", onShortcut);
  // A tab that was out of sight has not kept up.
  addEventListener("focus", () => (view.thread?.refresh(), watchForTrouble(refreshAll())));
  onSelect(render);
  render();
  for (;;) {
    await new Promise((done) => setTimeout(done, LIST_PAUSE));
    if (!document.hidden) await watchForTrouble(refreshAll());
  }
}

start();
