// What the thread needs from a person now: an answer, a retry, a push, or a way to stop it.

import { act } from "./actions.js";
import { path, post } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { nodeId, nodePath, tally, taskName } from "./format.js";
import { form } from "./forms.js";
import { interruptForm } from "./interrupts.js";
import { openRunDialog } from "./run-dialog.js";
import { drawError } from "./tasks.js";

const CONFLICT = 409;
const MOST_FAILURES = 3;

/** The banners on show, by what they say. One that stays true is not drawn again. */
let banners = new Map();
/** The interrupts' banners, which keep a half-typed answer while another thread is looked at. */
const asked = new Map();
let view = null;
/** No two banners have one name, so the focus never moves to a button that it was not put on. */
let drawn = 0;

export function showAttention(newView) {
  view = newView;
  const wanted = view.status ? needs() : [];
  banners = new Map(
    wanted.filter(Boolean).map(([parts, draw]) => {
      const name = JSON.stringify([view.thread.id, parts]);
      return [name, banners.get(name) ?? draw(name)];
    }),
  );
  fill(byId("attention"), [...banners.values()]);
  if (view.status && view.status !== "running") tellOfLostDrafts();
}

/** Each thing to say, as what it depends on and a function that draws it. */
function needs() {
  const { status, tasks, graph } = view;
  const { run, lingers } = view.thread.data;
  if (status === "running") return [[[run?.id, run?.cancelled], () => running(run)]];
  // A subgraph's interrupt recurs in its callers. The innermost task comes last, and names it.
  const interrupts = new Map(
    tasks.flatMap((task) => task.interrupts.map((ask) => [ask.id, { task, ask }])),
  );
  const waiting = [...interrupts.values()];
  const hasFailed = status === "failed" && !run?.refused;
  return [
    run?.refused && run.error && [["refused", run.id], () => refused(run)],
    hasFailed && [["failed", run?.id, tasks, Boolean(graph)], () => failed(run, tasks)],
    ...waiting.map(({ task, ask }) => [ask, (name) => interrupt(name, task, ask)]),
    !hasFailed &&
      !waiting.length &&
      tasks.length > 0 && [[status, run, lingers, tasks, Boolean(graph)], () => halted(run, tasks)],
  ];
}

const banner = (tone, title, body, actions = {}) =>
  h(
    "section",
    { class: `banner ${tone} ${body ? "" : "brief"}`, "data-id": ++drawn },
    h("h3", {}, title),
    form({ body, actions }),
  );

/** Start a run. If the thread has moved on, the banner goes with it, so the page must say so. */
async function start(request, attempt) {
  try {
    await act(view, "start", request, attempt);
  } catch (error) {
    if (error.status !== CONFLICT) throw error;
    tell(error.message);
  }
}

/** The button that goes on without input. */
const goOn = (label) => (view.graph ? { [label]: (attempt) => start({}, attempt) } : {});

const editInput = (run) =>
  run?.input && view.graph ? { "Edit the input": () => void openRunDialog(view, run) } : {};

const nameOf = (task) => taskName(task, view.thread.data.byId.get(task.after));

/** The tasks that are not just the callers of other ones. */
function innermost(tasks) {
  const callers = new Set(tasks.map((task) => task.subgraph.join(":")));
  return tasks.filter((task) => !callers.has(nodeId(task, task.node)));
}

function running(run) {
  const { thread } = view;
  async function cancel() {
    await post(path`threads/${thread.id}/runs/${run.id}/cancel`);
    await thread.refresh();
  }
  if (run?.cancelled) return banner("running", "Cancelling…");
  return banner("running", "Running", null, run ? { "Cancel run": cancel } : {});
}

const errorOf = ({ error, raised_at }) => drawError(`${error.error}: ${error.message}`, raised_at);

const refused = (run) =>
  banner(
    "bad",
    `The ${run.input ? "input" : "answer"} was refused, and the thread is as it was`,
    errorOf(run),
    editInput(run),
  );

function failed(run, tasks) {
  const failures = innermost(tasks.filter((task) => task.state === "failed"));
  const names = failures.slice(0, MOST_FAILURES).map(nameOf).join(", ");
  const others =
    failures.length > MOST_FAILURES ? ` and ${failures.length - MOST_FAILURES} more` : "";
  const { error } = view.thread.data;
  const stored = error ? [{ error }] : failures.slice(0, MOST_FAILURES);
  const told =
    run?.error && failures.length < 2
      ? errorOf(run)
      : stored.map((each) => drawError(each.error, each.raised_at));
  return banner("bad", `${names || "The run"}${others} failed`, told, {
    ...editInput(run),
    ...(tasks.length > 0 && goOn("Retry")),
  });
}

function halted(run, tasks) {
  const next = tally(innermost(tasks).map(nodePath));
  if (view.status === "paused")
    return banner("waiting", `Paused before ${next}`, null, goOn("Continue"));
  if (view.thread.data.lingers) {
    const which = innermost(tasks).length > 1 ? `at least one of ${next}` : next;
    const why = "A sync node cannot be stopped. When it ends, its result is dropped.";
    return banner("waiting", `Cancelled, but ${which} is still running`, h("p", {}, why));
  }
  if (run?.cancelled)
    return banner("waiting", `Cancelled. ${next} did not finish`, null, goOn("Continue"));
  const why =
    "Nothing waits for an answer. Its run was cancelled or killed, or is going on in another program.";
  return banner("waiting", `Stopped. ${next} did not finish`, h("p", {}, why), goOn("Continue"));
}

function interrupt(name, task, ask) {
  if (!asked.has(name)) {
    const draft = { thread: view.thread.id, node: nameOf(task) };
    async function answer(given, attempt) {
      draft.isSent = true;
      try {
        await act(view, "start", { answers: { [ask.id]: given } }, attempt);
      } catch (error) {
        draft.isSent = false;
        if (error.status !== CONFLICT) throw error;
        tell(`${draft.node} did not get this answer. ${error.message}`, typedIn(draft.element));
      }
    }
    const { body, actions } = interruptForm(ask, answer);
    draft.element = banner("waiting", `${draft.node} is waiting for an answer`, body, actions);
    asked.set(name, draft);
  }
  return asked.get(name).element;
}

const typedIn = (element) =>
  [...element.querySelectorAll("textarea")]
    .filter((each) => each.value !== each.defaultValue)
    .map((each) => each.value)
    .join("\n");

function tellOfLostDrafts() {
  for (const [name, { thread, node, element, isSent }] of asked) {
    if (thread !== view.thread.id || banners.has(name)) continue;
    asked.delete(name);
    if (!isSent && typedIn(element))
      tell(`${node} no longer waits for an answer.`, typedIn(element));
  }
}

/** Say something until it is dismissed, with the text that would otherwise be lost. */
function tell(message, typed) {
  const onclick = () => fill(byId("told"));
  fill(
    byId("told"),
    h("p", {}, message, typed ? [" You had typed: ", h("q", {}, typed)] : null),
    h("button", { onclick }, "Dismiss"),
  );
}
