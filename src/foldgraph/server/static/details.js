// The tabs on the right, and which of them shows.

import { showChat } from "./chat.js";
import { conversationTab } from "./conversation-tab.js";
import { badge, byId, fill, h, isAtBottom, loader, loading, notice } from "./dom.js";
import { findingsTab } from "./findings-tab.js";
import { keysTab } from "./keys-tab.js";
import { ofKey, select } from "./selection.js";
import { changesTab, stateTab } from "./step-tabs.js";
import { usageTab } from "./usage-tab.js";

/** Each `draw` resolves to `{content}`. The conversation's also gives its `chat`. */
const TABS = new Map([
  ["changes", { label: "Changes", draw: changesTab, needsStep: true }],
  ["state", { label: "State", draw: stateTab, needsStep: true }],
  ["conversation", { label: "Conversation", draw: conversationTab, needsStep: true }],
  ["keys", { label: "Keys", draw: keysTab }],
  ["usage", { label: "Usage", draw: usageTab, needsStep: true }],
  ["findings", { label: "Findings", draw: findingsTab }],
]);
const panel = byId("panel");
let view = null;
let [shown, built] = [{}, {}];
let drawnTabs = "";

const showPanel = loader(byId("content"), ([subject, tab], replace) => {
  const isSame = subject === shown.subject;
  const sticks = tab === "conversation" && (!isSame || isAtBottom(panel));
  replace();
  shown = { subject, chat: built.chat };
  showChat(view, shown.chat);
  if (sticks) panel.scrollTop = panel.scrollHeight;
  else if (!isSame) panel.scrollTop = 0;
});

export function showDetails(newView) {
  view = newView;
  const name = TABS.has(view.tab) ? view.tab : "changes";
  const subject = [view.graph?.id, view.thread?.id, name, view.key, view.within].join();
  showTabs(name);
  showChat(view, subject === shown.subject ? shown.chat : null);
  showPanel([subject, name, view.described, view.reconnections, dependencies(name)], async () => {
    built = {};
    built = await draw(TABS.get(name), newView);
    return h("div", { "data-id": subject }, built.content);
  });
}

function draw({ draw, needsStep }, view) {
  if (!needsStep) return view.described ? draw(view) : { content: loading() };
  if (view.step) return draw(view);
  return { content: view.absence ? notice(...view.absence) : loading() };
}

/** What a tab must be drawn again for. An old step never changes, so a run leaves it as it is. */
function dependencies(name) {
  const { thread, steps, step, base, item, status, absence, warnings } = view;
  const version = thread?.data?.version;
  if (name === "findings") return [warnings, Boolean(thread?.data), Boolean(thread?.data?.run)];
  if (!TABS.get(name).needsStep) return [item, version];
  if (!step) return absence;
  if (name === "usage") return [version];
  const isNewest = step === steps.findLast((each) => each.namespace === step.namespace);
  const isBusy = status === "running";
  const chosen = [step.id, base?.id, view.call, view.isFollowing];
  return [chosen, step.current, isBusy, warnings.length, isNewest && version];
}

function showTabs(chosen) {
  const findings = view.report?.findings ?? [];
  const mistakes = findings.length + view.warnings.length;
  const tone = findings.some((each) => each.severity === "error") ? "bad" : "waiting";
  const signature = [chosen, mistakes, tone].join();
  if (signature === drawnTabs) return;
  drawnTabs = signature;
  panel.setAttribute("aria-labelledby", `tab-${chosen}`);
  fill(
    byId("tabs"),
    [...TABS].map(([name, { label }]) =>
      h(
        "button",
        {
          id: `tab-${name}`,
          role: "tab",
          "aria-selected": String(name === chosen),
          "aria-controls": "panel",
          "data-id": name,
          tabindex: name === chosen ? 0 : -1,
          onclick: () => select({ tab: name, ...ofKey(null) }),
        },
        label,
        name === "findings" && mistakes > 0 && badge(mistakes, tone),
      ),
    ),
  );
}

byId("tabs").addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move) return;
  const tabs = [...event.currentTarget.children];
  const next = tabs.at((tabs.indexOf(event.target) + move) % tabs.length);
  next.focus();
  next.click();
});
