// The tabs on the right, and which of them shows.

import { badge, byId, fill, h, loader, loading, notice } from "./dom.js";
import { findingsTab } from "./findings-tab.js";
import { keysTab } from "./keys-tab.js";
import { select } from "./selection.js";
import { changesTab, conversationTab, stateTab } from "./step-tabs.js";

const TABS = new Map([
  ["changes", { label: "Changes", draw: changesTab, needsStep: true }],
  ["state", { label: "State", draw: stateTab, needsStep: true }],
  ["conversation", { label: "Conversation", draw: conversationTab, needsStep: true }],
  ["keys", { label: "Keys", draw: keysTab }],
  ["findings", { label: "Findings", draw: findingsTab }],
]);
const panel = byId("panel");
let subject = "";
let drawnTabs = "";

const showPanel = loader(panel, ([about, tab]) => {
  if (tab === "conversation") panel.scrollTop = panel.scrollHeight;
  else if (about !== subject) panel.scrollTop = 0;
  subject = about;
});

export function showDetails(view) {
  const name = TABS.has(view.tab) ? view.tab : "changes";
  const { draw, needsStep } = TABS.get(name);
  const { graph, thread, step, base, key, item } = view;
  const isChecked = Boolean(view.report ?? view.reportError);
  const version = thread?.data?.version;
  // An old step never changes, so a run does not close what has been opened in it.
  const isOpen = step && (step === thread.data.steps.at(-1) || step === thread.data.steps.findLast((each) => !each.subgraph.length));
  const depends = {
    keys: [key, item, version],
    findings: [],
  }[name] ?? [step?.id, step?.current, base?.id, thread?.data?.status === "busy", isOpen && version, view.absence];
  showTabs(name, view.report?.findings ?? []);
  showPanel([[graph.id, thread?.id, name, key].join(), name, isChecked, view.reconnections, ...depends], () => {
    if (!needsStep) return isChecked ? draw(view) : loading();
    return step ? draw(view) : view.absence ? notice(...view.absence) : loading();
  });
}

function showTabs(chosen, findings) {
  const tone = findings.some((each) => each.severity === "error") ? "bad" : "waiting";
  const signature = [chosen, findings.length, tone].join();
  if (signature === drawnTabs) return;
  drawnTabs = signature;
  panel.setAttribute("aria-labelledby", `tab-${chosen}`);
  fill(byId("tabs"), [...TABS].map(([name, { label }]) =>
    h("button",
      {
        id: `tab-${name}`,
        role: "tab",
        "aria-selected": String(name === chosen),
        "aria-controls": "panel",
        "data-id": name,
        tabindex: name === chosen ? 0 : -1,
        onclick: () => select({ tab: name, key: null, item: null }),
      },
      label,
      name === "findings" && findings.length > 0 && badge(findings.length, tone))));
}

byId("tabs").addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move) return;
  const tabs = [...event.currentTarget.children];
  const next = tabs.at((tabs.indexOf(event.target) + move) % tabs.length);
  next.focus();
  next.click();
});
