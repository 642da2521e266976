// Starting a run: a field for each key of the graph's input, or the whole input as JSON.

import { get, path, post } from "./api.js";
import { codeArea, field, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { clip } from "./format.js";
import { isRecord, parseTyped, pretty } from "./json.js";
import { continueRun, startRun } from "./runs.js";

export async function openRunDialog(view) {
  // Without the schemas there is still the JSON field, and starting will say what is wrong.
  const schemas = await get(path`assistants/${view.graph.assistant}/schemas`).catch(() => ({}));
  if (document.querySelector("dialog")) return;
  const fields = Object.entries(schemas.input_schema?.properties ?? {}).map(([key, schema]) =>
    inputField(view, key, schema),
  );
  const whole = codeArea("{}", 8);
  const asJson = h("input", { type: "checkbox", checked: !fields.length, onchange: switchForm });
  const byKey = h(
    "div",
    { class: "stack", hidden: !fields.length },
    fields.map((each) => each.element),
  );
  const asOne = h("div", { hidden: fields.length > 0 }, field("Input", whole, "JSON"));
  const context = codeArea("", 2);
  const typed = () =>
    Object.fromEntries(
      fields.filter((each) => each.text()).map((each) => [each.key, each.value()]),
    );

  function switchForm() {
    [byKey.hidden, asOne.hidden] = [asJson.checked, !asJson.checked];
    try {
      if (asJson.checked && whole.value === whole.defaultValue)
        whole.value = whole.defaultValue = pretty(typed());
    } catch {
      // A field that is not JSON yet stays as it is, behind the switch.
    }
  }

  const request = () => ({
    input: asJson.checked ? parseTyped(whole.value, "The input") : typed(),
    ...(context.value.trim() && { context: parseTyped(context.value, "The context") }),
  });

  let created = null;
  async function inNewThread() {
    const body = request();
    const metadata = { graph_id: view.graph.id, title: titleOf(body.input) };
    created ??= await post("threads", { metadata });
    await startRun(view, created.thread_id, body);
  }

  await openDialog({
    title: `Run ${view.graph.id}`,
    intro: "What you leave empty is not sent.",
    body: [
      byKey,
      asOne,
      schemas.context_schema
        ? field(
            "Context",
            context,
            `JSON: ${Object.keys(schemas.context_schema.properties ?? {}).join(", ")}`,
          )
        : null,
      fields.length > 0 && h("label", { class: "check" }, asJson, "Write the input as JSON"),
    ],
    actions: {
      ...(view.thread?.data && { "Run in this thread": () => continueRun(view, request()) }),
      "Run in a new thread": inNewThread,
    },
  });
}

function choiceField(key, choices) {
  const label = (choice) => (typeof choice === "string" ? choice : pretty(choice));
  const control = h(
    "select",
    {},
    h("option", { value: "" }),
    choices.map((choice, at) => h("option", { value: at }, label(choice))),
  );
  const value = () => choices[control.value];
  return { key, value, text: () => control.value, element: field(key, control) };
}

function inputField(view, key, schema) {
  const [kind, ...others] = (schema.anyOf ?? [schema]).filter((each) => each.type !== "null");
  const choices = kind?.type === "boolean" ? [true, false] : kind?.enum;
  if (choices && !others.length) return choiceField(key, choices);
  const use = view.report?.keys.find((each) => each.key === key);
  const isChat = use?.reducer === "add_messages";
  const isText = (schema.anyOf ?? [schema]).some((each) => each.type === "string");
  const control = isChat || isText ? h("textarea", { rows: isChat ? 3 : 1 }) : codeArea("", 1);
  const hint = isChat
    ? "a message from the user"
    : isText
      ? "text"
      : `${use?.type ?? schema.type ?? "any"}, as JSON`;
  function value() {
    if (isChat) return [{ role: "user", content: control.value }];
    return isText ? control.value : parseTyped(control.value, key);
  }
  return { key, value, text: () => control.value.trim(), element: field(key, control, hint) };
}

/** The input's first text, which names the thread in the list. */
function titleOf(input) {
  if (typeof input === "string") return clip(input.trim(), 80).toWellFormed();
  const parts = Array.isArray(input)
    ? input
    : isRecord(input)
      ? [input.content, ...Object.values(input)]
      : [];
  return parts.map(titleOf).find(Boolean);
}
