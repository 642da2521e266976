// Editing the state at a step, which makes a new branch from there.

import { act } from "./actions.js";
import { get, stepPath } from "./api.js";
import { h } from "./dom.js";
import { stepName } from "./format.js";
import { codeArea, field, resumeDialog } from "./forms.js";
import { asJson, isRecord, parseTyped, pretty } from "./json.js";

export async function openForkDialog(view) {
  const { thread, step } = view;
  // The values only fill in keys; if the server is in trouble, saving will say so.
  const { values } = await get(stepPath(thread, step.id)).catch(() => ({ values: [] }));
  resumeDialog([thread.id, step.id].join(), () => forkDialog(view, new Map(values)));
}

function forkDialog(view, values) {
  const { step, shape, report } = view;
  const editor = codeArea("{}", 10);
  editor.autofocus = true;
  const around = step.subgraph.map((name) => `${name}:`).join("");
  const inside = shape?.nodes.filter(({ id }) => id.startsWith(around)) ?? [];
  const names = new Set(inside.map(({ id }) => id.slice(around.length).split(":")[0]));
  const asNode = h(
    "select",
    {},
    h("option", { value: "" }, "the node that ran last"),
    [...names].map((name) => h("option", { value: name }, name)),
  );
  const declared = report?.keys.filter((use) => use.subgraph === step.subgraph.join("/")) ?? [];
  const keys = [...new Set([...values.keys(), ...declared.map((use) => use.key)])];

  function insert(key) {
    const now = asJson(values.get(key) ?? null);
    // A reducer would add the current value to itself, so such a key starts from nothing.
    const start = view.useOf(key)?.reducer ? emptyLike(now) : now;
    try {
      editor.value = pretty({ [key]: start, ...parseTyped(editor.value.trim() || "{}") });
    } catch {
      editor.setRangeText(`${JSON.stringify(key)}: ${pretty(start)}`);
    }
    editor.focus();
  }

  function fork(run, attempt) {
    const update = parseTyped(editor.value, "The update");
    return act(
      view,
      "fork",
      { step: step.id, update, as_node: asNode.value || null, run },
      attempt,
    );
  }

  return {
    title: `Edit and fork at ${stepName(step)}`,
    intro:
      "The update goes through the reducers, as a node's would. Later steps stay, on a branch of their own. With no update, the nodes run again from here.",
    body: [
      h(
        "div",
        { class: "chips", role: "group", "aria-label": "Add a key to the update" },
        keys.map((key) => h("button", { type: "button", onclick: () => insert(key) }, `+ ${key}`)),
      ),
      field("Update", editor, 'JSON; {"__overwrite__": value} skips a reducer'),
      field("As if written by", asNode, "its edges decide what runs next"),
    ],
    actions: {
      Fork: (attempt) => fork(false, attempt),
      "Fork and run": (attempt) => fork(true, attempt),
    },
  };
}

function emptyLike(value) {
  if (Array.isArray(value)) return [];
  return isRecord(value) ? {} : ({ string: "", number: 0 }[typeof value] ?? null);
}
