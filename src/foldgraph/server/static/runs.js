// Starting runs.

import { path, post } from "./api.js";
import { ofThread, select } from "./selection.js";

/** Start a run that streams its tasks, and follow it. */
export async function startRun(view, threadId, request) {
  await post(path`threads/${threadId}/runs`, {
    assistant_id: view.graph.id,
    stream_mode: ["tasks-brief"],
    stream_subgraphs: true,
    multitask_strategy: "reject",
    ...request,
  });
  select({ graph: view.graph.id, ...ofThread(threadId) });
  view.refresh();
}

/** Go on with the selected thread. Checkpoints hold no context or config, so the last run's recur. */
export const continueRun = (view, request = {}) =>
  startRun(view, view.thread.id, { ...view.thread.data.run?.settings, ...request });
