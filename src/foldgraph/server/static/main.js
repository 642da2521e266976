// Ties the selection and the server's data together into one `view`, which every pane draws from.

import { get, path, post } from "./api.js";
import { showAttention } from "./attention.js";
import { showDetails } from "./details.js";
import { badge, byId, failure, fill, h, loading, notice } from "./dom.js";
import { shortId } from "./format.js";
import { showGraph } from "./graph-pane.js";
import { openRunDialog } from "./run-dialog.js";
import { ofThread, onSelect, select, selection } from "./selection.js";
import "./theme.js";
import { STATUS_WORDS, loadThreads, showThreads } from "./threads.js";
import { moveBy, showTimeline } from "./timeline.js";
import { ThreadWatch } from "./watch.js";

const LIST_PAUSE = 3000;
const TONES = { busy: "good", interrupted: "waiting", error: "bad" };

let graphs = [];
let view = {};
let reconnections = 0;

function render() {
  const chosen = selection();
  const before = view;
  let { thread } = before;
  if ((thread?.id ?? null) !== chosen.thread) {
    thread?.close();
    thread = chosen.thread === null ? null : new ThreadWatch(chosen.thread, render);
  }
  const data = thread?.data;
  const graph = graphs.find((each) => each.id === (data?.graph ?? chosen.graph)) ?? graphs[0];
  const step = chosen.step ? data?.byId.get(chosen.step) : data?.steps.at(-1);
  const known = describe(graph);
  const subgraph = step?.subgraph.join("/") ?? "";
  view = {
    ...chosen,
    ...known,
    reconnections,
    graph,
    thread,
    step,
    base: data?.byId.get(chosen.base),
    status: data?.status,
    isFailing: Boolean(thread?.error),
    absence: step ? null : absence(thread),
    useOf: (key) => known.report?.keys.find((use) => use.key === key && use.subgraph === subgraph),
    refresh: () => (view.thread?.refresh(), refreshThreads()),
  };
  if (
    graph !== before.graph ||
    view.status !== before.status ||
    view.isFailing !== before.isFailing
  )
    refreshThreads();
  showFrame(chosen);
  showThreads();
  showGraph(view);
  showTimeline(data, step, view.base);
  showAttention(view);
  showDetails(view);
}

/** A graph's shape and report, as far as they have come. Each is asked for once. */
function describe(graph) {
  if (!graph.known) {
    graph.known = {};
    for (const [name, route] of [
      ["shape", "shape"],
      ["report", "check"],
    ]) {
      get(path`inspector/graphs/${graph.assistant}/${route}`)
        .then(
          (found) => (graph.known[name] = found),
          (error) => (graph.known[`${name}Error`] = error),
        )
        .then(render);
    }
  }
  return graph.known;
}

/** Why there is no step to show, as a title and advice; null while that is not known. */
function absence(thread) {
  if (!thread) return ["No thread selected", "Choose a thread, or start one with New run."];
  if (!thread.data) return thread.error && ["This thread cannot be shown", thread.error.message];
  if (thread.data.steps.length) return ["No such step", "It may have been pruned. Choose another."];
  return ["No steps yet", "They appear as a run commits them."];
}

function showFrame(chosen) {
  const { graph, thread, status } = view;
  document.title = [thread && shortId(thread.id), graph.id, "foldgraph"]
    .filter(Boolean)
    .join(" · ");
  byId("graphs").value = graph.id;
  byId("follow").hidden = !chosen.step;
  if (byId("status").textContent !== (status ? thread.id + STATUS_WORDS[status] : "")) {
    fill(
      byId("status"),
      status && [h("code", {}, thread.id), badge(STATUS_WORDS[status], TONES[status])],
    );
  }
  const isLoading = thread && !thread.data && !thread.error;
  fill(
    byId("no-steps"),
    !thread?.data?.steps.length &&
      (isLoading
        ? loading()
        : notice("No steps", "A thread's steps, forks and subgraphs line up here.")),
  );
}

async function refreshThreads() {
  let trouble = null;
  await loadThreads(graphs.length > 1 ? { graph_id: view.graph.id } : {}).catch(
    (error) => (trouble = error),
  );
  trouble ??= view.thread?.data && view.thread.error;
  const hadTrouble = !byId("trouble").hidden;
  byId("trouble").hidden = !trouble;
  byId("trouble").textContent = trouble ? `${trouble.message} Trying again…` : "";
  if (hadTrouble && !trouble) {
    // A server that is back may have been restarted with other code.
    for (const graph of graphs) graph.known = null;
    reconnections++;
    render();
  }
}

function onShortcut(event) {
  const isTyping = event.target.closest("input, textarea, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = { j: () => moveBy(1), k: () => moveBy(-1), n: () => openRunDialog(view) }[
    event.key
  ];
  if (!action) return;
  event.preventDefault();
  action();
}

async function start() {
  fill(byId("picture"), loading());
  try {
    const assistants = await post("assistants/search", {
      limit: 1000,
      sort_by: "name",
      sort_order: "asc",
    });
    graphs = assistants.map((each) => ({ id: each.graph_id, assistant: each.assistant_id }));
  } catch (error) {
    return fill(byId("picture"), failure(error, start));
  }
  if (!graphs.length)
    return fill(byId("picture"), notice("No graphs", "This server was given none to serve."));
  fill(
    byId("graphs"),
    graphs.map(({ id }) => h("option", { value: id }, id)),
  );
  byId("graphs").hidden = byId("new-run").disabled = false;
  byId("graphs").onchange = ({ target }) =>
    select({ graph: target.value, key: null, ...ofThread(null) });
  byId("new-run").onclick = () => openRunDialog(view);
  byId("follow").onclick = () => (select({ step: null }), byId("steps").focus());
  addEventListener("keydown", onShortcut);
  onSelect(render);
  render();
  for (;;) {
    await new Promise((done) => setTimeout(done, LIST_PAUSE));
    if (!document.hidden) await refreshThreads();
  }
}

start();
