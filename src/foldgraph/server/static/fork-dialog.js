// Editing the state at a step, which makes a new branch from there.

import { get, path, post, stepPath } from "./api.js";
import { codeArea, field, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { stepName } from "./format.js";
import { isRecord, parseTyped, pretty } from "./json.js";
import { continueRun } from "./runs.js";
import { ofThread, select } from "./selection.js";

export async function openForkDialog(view, update = {}) {
  // The values only fill in keys; if the server is in trouble, saving will say so.
  const { values } = await get(stepPath(view)).catch(() => ({ values: {} }));
  if (document.querySelector("dialog")) return;
  const { thread, step, shape } = view;
  const editor = codeArea(pretty(update), 10);
  editor.autofocus = true;
  const names = new Set(shape?.nodes.map((node) => node.id.split(":")[0]));
  const asNode = h(
    "select",
    {},
    h("option", { value: "" }, "the node that ran last"),
    [...names].map((name) => h("option", { value: name }, name)),
  );
  const declared = view.report?.keys.filter((use) => !use.subgraph).map((use) => use.key) ?? [];
  const keys = [...new Set([...Object.keys(values), ...declared])];

  function insert(key) {
    const now = Object.hasOwn(values, key) ? values[key] : null;
    // A reducer would add the current value to itself, so such a key starts from nothing.
    const start = view.useOf(key)?.reducer ? emptyLike(now) : now;
    try {
      editor.value = pretty({ [key]: start, ...parseTyped(editor.value.trim() || "{}") });
    } catch {
      editor.setRangeText(`${JSON.stringify(key)}: ${pretty(start)}`);
    }
    editor.focus();
  }

  const typed = () => parseTyped(editor.value, "The update");
  let saved = null;
  async function save() {
    const edit = { values: typed(), checkpoint_id: step.id, as_node: asNode.value || null };
    if (saved === pretty(edit)) return; // only the run failed to start last time
    await post(path`threads/${thread.id}/state`, edit);
    saved = pretty(edit);
    select(ofThread(thread.id));
    view.refresh();
  }

  async function saveAndRun() {
    if (pretty(typed()) === "{}" && !asNode.value)
      return continueRun(view, { checkpoint_id: step.id });
    await save();
    await continueRun(view);
  }

  openDialog({
    title: `Edit and fork at ${stepName(step)}`,
    intro:
      "The update goes through the reducers, as a node's would. Later steps stay, on a branch of their own. Running with no update replays from here.",
    body: [
      h(
        "div",
        { class: "chips", role: "group", "aria-label": "Add a key to the update" },
        keys.map((key) => h("button", { type: "button", onclick: () => insert(key) }, `+ ${key}`)),
      ),
      field("Update", editor, 'JSON; {"__overwrite__": value} skips a reducer'),
      field("As if written by", asNode, "its edges decide what runs next"),
    ],
    actions: { Fork: save, "Fork and run": saveAndRun },
  });
}

function emptyLike(value) {
  if (Array.isArray(value)) return [];
  return isRecord(value) ? {} : ({ string: "", number: 0 }[typeof value] ?? null);
}
