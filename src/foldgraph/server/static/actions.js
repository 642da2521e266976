// Asking the server to change a thread, once and only as it was shown.
//
// A request names the thread's `mark`, and the server refuses it if the thread has moved on.

import { post, threadPath } from "./api.js";
import { Problems } from "./forms.js";
import { ofThread, select, selection } from "./selection.js";
import { newestOf } from "./watch.js";

const CONFLICT = 409;

/** Send a request about the selected thread, and follow what comes of it. `attempt` is a form's. */
export async function act(view, route, request, attempt) {
  const [graph, thread] = [view.graph, newestOf(view.thread)];
  if (!graph) throw new Error("This thread's graph is not served here.");
  const { mark, run } = thread.data;
  const isResend = "unanswered" in attempt;
  // A request that got no answer may have arrived, so the next try is for the thread as it was then.
  const body = { ...request, mark: attempt.unanswered ?? mark };
  try {
    await send(thread.id, route, run?.assistant_id ?? graph.assistant, body, attempt);
  } catch (error) {
    if (error.status === CONFLICT && isResend) {
      error.message =
        "The thread has changed since your first try, which may well have arrived. " +
        "Nothing was sent again.";
    }
    if (error.status === CONFLICT) await thread.refresh();
    throw error;
  }
  await thread.refresh();
  if (selection().thread === thread.id) select(ofThread(thread.id), { replace: true });
}

/** Start a run in a thread of its own. */
export async function startThread(graph, request, attempt) {
  const isResend = "unanswered" in attempt;
  attempt.thread ??= randomId();
  try {
    await send(attempt.thread, "start", graph.assistant, request, attempt);
  } catch (error) {
    if (error.status !== CONFLICT || !isResend) throw error; // else the first try made the thread
  }
  select({ graph: graph.id, ...ofThread(attempt.thread) });
}

async function send(threadId, route, assistant, request, attempt) {
  const body = { ...request, assistant_id: assistant, accepted: attempt.accepted };
  delete attempt.unanswered;
  const { problems } = await post(`${threadPath(threadId)}/${route}`, body).catch((error) => {
    if (!(error.status < 500)) attempt.unanswered = request.mark;
    throw error;
  });
  if (problems.length) throw new Problems(problems);
}

/** A version 4 UUID. `crypto.randomUUID` is missing where the page comes over plain HTTP. */
function randomId() {
  const digit = (mask) => crypto.getRandomValues(new Uint8Array(1))[0] & mask;
  return "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx".replace(/[xy]/g, (place) =>
    (place === "x" ? digit(15) : 8 + digit(3)).toString(16),
  );
}
