// Under a conversation: the messages that a run is streaming, and the box for a reply.
//
// Neither is part of the tab's content, which is drawn again with each step.

import { act, startThread } from "./actions.js";
import { badge, byId, fill, isAtBottom } from "./dom.js";
import { form, textArea } from "./forms.js";
import { drawMessage } from "./messages.js";

/** The reply box of each thread, which keeps its text while another thread is looked at. */
const boxes = new Map();
const BUSY = "Wait for the run to end, or cancel it.";
let latest = null;
let drawn = [];

/** `chat` is what the conversation on show has found: its `keys`, and which messages it lacks. */
export function showChat(view, chat) {
  const isShown = view.tab === "conversation";
  latest = { view, key: isShown && replyKey(view, chat) };
  showStreamed(view, isShown && view.isFollowing && chat);
  const name = view.thread?.id ?? `new ${view.graph?.id}`;
  if (latest.key && !boxes.has(name)) boxes.set(name, replyBox());
  fill(byId("reply"), latest.key ? boxes.get(name) : null);
  if (boxes.has(name)) dropOutdatedRefusal(boxes.get(name), view.status);
}

/** That a run is at work, or that an interrupt would be dropped, holds only while the status does. */
function dropOutdatedRefusal(box, status) {
  if (!status || box.dataset.status === status) return;
  box.dataset.status = status;
  const alert = box.querySelector(".form-error");
  if (alert.textContent === BUSY || alert.querySelector("button")) alert.hidden = true;
}

/** Whether a key of the graph's input takes chat messages, to judge by its declaration. */
export const isChatKey = (use) =>
  Boolean(use?.reducer) && (use.reducer === "add_messages" || /Message/.test(use.type));

function replyKey({ schemas, report, thread, call }, chat) {
  if (call || (thread?.error && !thread.data)) return null;
  const inputs = schemas?.input_schema?.properties;
  const own = report?.keys.filter((use) => !use.subgraph && (!inputs || use.key in inputs)) ?? [];
  return own.find((use) => isChatKey(use) || (use.reducer && chat?.keys.includes(use.key)))?.key;
}

function showStreamed({ thread }, chat) {
  const signature = [thread?.live, thread?.live.version, chat];
  if (signature.every((part, at) => part === drawn[at])) return;
  drawn = signature;
  const streamed = chat && thread ? [...thread.live.messages.values()].filter(chat.isWritten) : [];
  const panel = byId("panel");
  const sticks = isAtBottom(panel) && streamed.length > 0;
  fill(
    byId("streamed"),
    streamed.map(({ message, node }) =>
      drawMessage(message, { actions: badge(node, "good"), most: Infinity }),
    ),
  );
  if (sticks) panel.scrollTop = panel.scrollHeight;
}

function replyBox() {
  const text = textArea("Reply", { placeholder: "Write a message", required: true });
  async function send(attempt) {
    const [{ view, key }, content] = [latest, text.value];
    if (view.status === "running") throw new Error(BUSY);
    if (view.thread && !view.status) throw new Error("The thread has not loaded yet.");
    const request = { input: { [key]: [{ role: "user", content }] } };
    if (view.thread) await act(view, "start", request, attempt);
    else await startThread(view.graph, request, attempt);
    if (text.value.startsWith(content)) text.value = text.value.slice(content.length);
    byId("panel").scrollTop = byId("panel").scrollHeight;
  }
  return form({ body: text, actions: { Send: send }, enterSubmits: true });
}
