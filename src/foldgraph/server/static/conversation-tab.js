// The chat messages of one step, and those that a run is still writing.

import { act } from "./actions.js";
import { get, stepPath } from "./api.js";
import { badge, h, notice, paged, section } from "./dom.js";
import { count } from "./format.js";
import { field, resumeDialog, textArea } from "./forms.js";
import { callsOf, drawMessage, isMessage, textOf } from "./messages.js";
import { heading, whyNoFork } from "./step-heading.js";
import { drawValue } from "./value.js";

export async function conversationTab(view) {
  const { step, shown, talks } = await read(view);
  const held = new Set(talks.flatMap(([, items]) => items.map((each) => each?.id)));
  // A streamed message is in the state, or never will be, once its step or its run is over.
  const open = new Set(view.status === "running" ? view.tasks.map((task) => task.id) : []);
  const isWritten = ({ message, task }) => open.has(task) && !held.has(message.id);
  const content = [
    heading({ ...view, step }, shown.next),
    talks.map(([key, items]) => drawTalk({ ...view, step }, key, items)),
    !talks.length &&
      view.status !== "running" &&
      notice(
        "No messages here",
        "A key that holds a list of chat messages shows as a conversation.",
      ),
  ];
  const keys = step.subgraph.length ? [] : talks.map(([key]) => key);
  return { content, chat: { keys, isWritten } };
}

/** Whoever follows a thread reads its own conversation, not that of each sub-agent in turn. */
async function read(view) {
  const outer = view.isFollowing && !view.call && view.steps.findLast((each) => !each.namespace);
  let found;
  for (const step of new Set([outer || view.step, view.step])) {
    const shown = await get(stepPath(view.thread, step.id));
    const talks = shown.values.filter(([, value]) => Array.isArray(value) && value.some(isMessage));
    found = { step, shown, talks };
    if (talks.length) break;
  }
  return found;
}

function drawTalk(view, key, items) {
  const results = resultsOf(items);
  const tied = new Set([...results.values()].flat());

  function draw(position) {
    const message = items[position];
    if (!isMessage(message)) return drawValue(message);
    const onclick = () => openMessageDialog(view, key, position, message);
    const isStray = message.tool_call_id && !tied.has(position);
    const resultOf = (call) => results.get(call)?.map(draw) ?? badge("no result", "waiting");
    return drawMessage(message, {
      resultOf,
      actions: [
        isStray ? badge("answers no call", "bad") : null,
        !whyNoFork(view) && h("button", { class: "link", onclick }, "Edit"),
      ],
    });
  }

  const positions = [...items.keys()].filter((position) => !tied.has(position));
  return section(
    [h("code", {}, key), ` · ${count(items.length, "message")}`],
    h(
      "div",
      { class: "stack conversation", "data-id": key },
      paged(positions, draw, { size: 40, fromEnd: true }),
    ),
  );
}

/** The positions of each call's results. Some models use an id again in a later turn. */
function resultsOf(items) {
  const [results, newest] = [new Map(), new Map()];
  items.forEach((message, position) => {
    if (!isMessage(message)) return;
    const call = message.tool_call_id && newest.get(message.tool_call_id);
    if (call) results.set(call, [...(results.get(call) ?? []), position]);
    else for (const each of callsOf(message)) newest.set(each.id, each);
  });
  return results;
}

function openMessageDialog(view, key, position, message) {
  resumeDialog([view.thread.id, view.step.id, key, position].join(), () => {
    const text = textArea("Message", { rows: 6, autofocus: true });
    text.value = textOf(message);
    const request = (run) => ({ step: view.step.id, key, position, text: text.value, run });
    return {
      title: "Edit this message",
      intro: "The thread branches from this message. What came after it stays on the old branch.",
      body: field("Message", text),
      actions: {
        Fork: (attempt) => act(view, "reword", request(false), attempt),
        "Fork and run": (attempt) => act(view, "reword", request(true), attempt),
      },
    };
  });
}
