// What can be done with a thread as a whole, and changes nothing: replaying it and exporting it.

import { post, request, threadPath } from "./api.js";
import { byId, card, failure, fill, h, loading, notice } from "./dom.js";
import { drawEdits } from "./edits.js";
import { count, stepName, stepTitle } from "./format.js";
import { openDialog } from "./forms.js";
import { select } from "./selection.js";

let view = null;

export function showThreadTools(newView) {
  view = newView;
  byId("export").hidden = !view.steps.length;
  byId("replay").hidden = !view.steps.length || !view.graph;
}

function openReplay() {
  const { thread, graph } = view;
  const result = h("div", { class: "stack replay", "aria-live": "polite" });
  async function replay() {
    fill(result, loading());
    const told = await post(`${threadPath(thread.id)}/replay`, {
      assistant_id: graph.assistant,
    }).then(
      (found) => drawReplay(found, thread),
      (error) => failure(error, replay),
    );
    fill(result, told);
  }
  replay();
  openDialog({
    title: "Replay against the served code",
    intro:
      "No node runs, and the thread is not changed. The stored writes go through the schemas, reducers, routers and edges as they are now.",
    body: result,
    actions: { Close: () => {} },
    cancellable: false,
  });
}

function drawReplay({ steps, skipped, difference }, thread) {
  const passed = Object.entries(skipped).map(([reason, number]) =>
    h("p", { class: "faint" }, `${count(number, "step")} skipped: ${reason}.`),
  );
  if (!steps) return [notice("No step could be replayed"), passed];
  if (!difference)
    return [notice("No difference", `${count(steps, "step")} came out the same.`), passed];
  const step = thread.data.byId.get(difference.step);
  const onclick = ({ target }) => {
    target.closest("dialog").close();
    select({ step: step.id, tab: null, call: null, base: null });
  };
  const byKey = Map.groupBy(difference.edits, (edit) => edit.path[0]);
  return [
    h(
      "h3",
      {},
      `The first difference is in ${step ? `${stepName(step)}: ${stepTitle(step)}` : "a new step"}`,
    ),
    h("p", { class: "lead" }, `${difference.summary} ${difference.detail}`),
    [...byKey].map(([key, edits]) => card(h("code", {}, key), drawEdits(edits))),
    passed,
    step && h("button", { type: "button", onclick }, "Go to that step"),
  ];
}

/** A link cannot carry the credentials, so the file is fetched and then handed over. */
async function download() {
  const { id } = view.thread;
  try {
    const response = await request(`${threadPath(id)}/export`);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `${id}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    const actions = { Close: () => {} };
    openDialog({
      title: "The thread was not exported",
      intro: error.message,
      actions,
      cancellable: false,
    });
  }
}

byId("replay").addEventListener("click", openReplay);
byId("export").addEventListener("click", download);
