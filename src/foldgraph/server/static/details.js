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
  const { graph, thread, step, key } = view;
  const isChecked = Boolean(view.report ?? view.reportError);
  showTabs(name, view.report?.findings ?? []);
  showPanel(
    [
      [graph.id, thread?.id, name, key].join(),
      name,
      isChecked,
      view.reconnections,
      dependencies(name, view),
    ],
    () => {
      if (!needsStep) return isChecked ? draw(view) : loading();
      return step ? draw(view) : view.absence ? notice(...view.absence) : loading();
    },
  );
}

/** What a tab must be drawn again for. An old step never changes, so a run leaves it as it is. */
function dependencies(name, { thread, step, base, item, status, absence }) {
  if (name === "findings") return [];
  const { version, steps } = thread?.data ?? {};
  if (name === "keys") return [item, version];
  if (!step) return absence;
  const isNewest = step === steps.findLast((each) => each.namespace === step.namespace);
  return [step.id, step.current, base?.id, status === "busy", isNewest && version];
}

function showTabs(chosen, findings) {
  const tone = findings.some((each) => each.severity === "error") ? "bad" : "waiting";
  const signature = [chosen, findings.length, tone].join();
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
          onclick: () => select({ tab: name, key: null, item: null }),
        },
        label,
        name === "findings" && findings.length > 0 && badge(findings.length, tone),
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
