// The tabs about one step: what it changed, the state after it, and that state's conversations.

import { get, stepPath } from "./api.js";
import { badge, card, h, notice, paged, section } from "./dom.js";
import { drawEdits } from "./edits.js";
import { openForkDialog } from "./fork-dialog.js";
import { count, nodeName, stepName, stepTitle } from "./format.js";
import { drawMessage, isMessage } from "./messages.js";
import { link, select } from "./selection.js";
import { drawRich, drawValue } from "./value.js";

export async function changesTab(view) {
  const { step, base, thread } = view;
  const before = base ?? thread.data.byId.get(step.parent_id);
  const shown = await get(`${stepPath(view)}/changes`, { base: before?.id });
  const byKey = [...Map.groupBy(shown.edits ?? [], (edit) => edit.path[0])];
  const nothing = shown.edits
    ? "The state did not change."
    : "There is no earlier checkpoint to compare with.";
  return [
    heading(view, shown),
    step.failures.map(({ node, error }) =>
      card([badge("failed next", "bad"), node], h("pre", {}, error)),
    ),
    section(
      base ? `Changes since ${stepName(base)}` : "Changes to the state",
      byKey.length
        ? paged(byKey, ([key, edits]) => keyCard(view, key, drawEdits(edits)))
        : h("p", { class: "faint" }, nothing),
    ),
    Object.keys(step.wrote).length > 0 &&
      section("What each node wrote", drawWrites(shown.writes, step.wrote)),
    shown.held.length > 0 &&
      section("Written by the next step, not yet folded in", drawWrites(shown.held)),
    step.questions.length > 0 &&
      section(
        "Asked after this step",
        step.questions.map(({ node, value }) => card(node, padded(drawRich(value)))),
      ),
  ];
}

export async function stateTab(view) {
  const shown = await get(stepPath(view));
  const entries = Object.entries(shown.values);
  return [
    heading(view, shown),
    entries.length
      ? section(
          count(entries.length, "key"),
          paged(entries, ([key, value]) => keyCard(view, key, padded(drawValue(value)))),
        )
      : notice("The state is empty", "A run's input is applied in the step after it starts."),
  ];
}

export async function conversationTab(view) {
  const shown = await get(stepPath(view));
  const talks = Object.entries(shown.values).filter(
    ([, value]) => Array.isArray(value) && value.some(isMessage),
  );
  const draw = (key, message) => {
    if (!isMessage(message)) return drawValue(message);
    // Only `add_messages` is known to put a message in the place of the one with its id.
    const isEditable =
      message.id && view.useOf(key)?.reducer === "add_messages" && !whyNoFork(view);
    const { __class__, ...fields } = message;
    const onclick = () => openForkDialog(view, { [key]: [fields] });
    return drawMessage(
      message,
      isEditable ? h("button", { class: "link", onclick }, "Edit") : null,
    );
  };
  return [
    heading(view, shown),
    talks.map(([key, messages]) =>
      section(
        [h("code", {}, key), ` · ${count(messages.length, "message")}`],
        h(
          "div",
          { class: "stack conversation" },
          paged(messages, (each) => draw(key, each), { size: 40, fromEnd: true }),
        ),
      ),
    ),
    !talks.length &&
      notice(
        "No messages here",
        "A key that holds a list of chat messages shows as a conversation.",
        ...(view.step.subgraph.length
          ? ["This step is inside a subgraph. Select one outside it for the thread's own messages."]
          : []),
      ),
  ];
}

function whyNoFork({ thread, step }) {
  if (thread.data.status === "busy") return "Wait for the run to end, or cancel it.";
  return step.subgraph.length > 0 && "Choose a step of the outermost graph.";
}

function heading(view, shown) {
  const { step, base } = view;
  const next = [...Map.groupBy(shown.next, nodeName)].map(([name, all]) =>
    all.length > 1 ? `${name} ×${all.length}` : name,
  );
  const obstacle = whyNoFork(view);
  const compare = () => select({ base: base ? null : step.id, step: step.id, tab: null });
  return h(
    "header",
    { class: "heading" },
    h(
      "div",
      {},
      h("h2", {}, stepTitle(step), !step.current && badge("abandoned branch")),
      h(
        "p",
        { class: "muted", title: `Checkpoint ${step.id}` },
        [
          stepName(step),
          new Date(step.created_at).toLocaleTimeString(),
          next.length ? `next: ${next.join(", ")}` : "nothing next",
        ].join(" · "),
      ),
    ),
    h(
      "button",
      { "data-id": "compare", title: "Compare other steps with this one", onclick: compare },
      base ? "Stop comparing" : "Compare",
    ),
    h(
      "button",
      {
        "data-id": "fork",
        disabled: Boolean(obstacle),
        title: obstacle,
        onclick: () => openForkDialog(view),
      },
      "Edit and fork",
    ),
  );
}

const padded = (content) => h("div", { class: "padded" }, content);

function keyCard(view, key, content) {
  const reducer = view.useOf(key)?.reducer;
  return card(
    [
      h("code", {}, key),
      reducer ? badge(reducer, "mono") : null,
      h("span", { class: "spacer" }),
      h("a", { href: link({ tab: "keys", key, item: null }), "aria-label": `Why ${key}` }, "Why"),
    ],
    content,
  );
}

function drawWrites(writes, keysByNode = {}) {
  const tasks = [...Map.groupBy(writes, ({ node, send }) => `${send} ${node}`).values()];
  const writers = new Set(writes.map((write) => write.node));
  const others = Object.entries(keysByNode).filter(([node]) => !writers.has(node));
  return [
    paged(
      tasks,
      (task) =>
        card(
          [nodeName(task[0].node), task[0].send !== null && badge(`Send ${task[0].send}`)],
          h(
            "dl",
            { class: "writes" },
            task.map(({ key, value }) => [h("dt", {}, key), h("dd", {}, drawValue(value))]),
          ),
        ),
      { size: 20 },
    ),
    others.map(([node, keys]) =>
      card([
        nodeName(node),
        h("span", { class: "faint" }, keys.length ? `wrote ${keys.join(", ")}` : "wrote nothing"),
      ]),
    ),
  ];
}
