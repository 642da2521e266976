// Starting a run: a field for each key of the graph's input, or the whole input as JSON.

import { act, startThread } from "./actions.js";
import { isChatKey } from "./chat.js";
import { h } from "./dom.js";
import { codeArea, field, resumeDialog } from "./forms.js";
import { parseExact, parseTyped, pretty } from "./json.js";

/** With a `failed` run, the dialog opens with that run's input. */
export function openRunDialog(view, failed) {
  if (!view.graph || !view.described) return;
  const name = [view.described, view.graph.id, view.thread?.id, Boolean(view.status), failed?.id];
  resumeDialog(name.join(), () => runDialog(view, failed?.input));
}

function runDialog(view, earlier) {
  const { graph, schemas = {} } = view;
  const fields = Object.entries(schemas.input_schema?.properties ?? {}).map(([key, schema]) =>
    inputField(view, key, schema),
  );
  const isWhole = !fields.length || Boolean(earlier);
  const whole = codeArea("{}", 8);
  if (earlier) whole.value = pretty(parseExact(earlier));
  const asJson = h("input", { type: "checkbox", checked: isWhole, onchange: switchForm });
  const byKey = h(
    "div",
    { class: "stack", hidden: isWhole },
    fields.map((each) => each.element),
  );
  const asOne = h("div", { hidden: !isWhole }, field("Input", whole, "JSON"));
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

  const inThisThread = (attempt) => act(view, "start", request(), attempt);

  return {
    title: `Run ${graph.id}`,
    intro: "What you leave empty is not sent.",
    body: [
      byKey,
      asOne,
      schemas.context_schema
        ? field(
            "Context",
            context,
            `JSON: ${Object.keys(schemas.context_schema.properties ?? {}).join(", ")}`,
            "__context__",
          )
        : null,
      fields.length > 0 && h("label", { class: "check" }, asJson, "Write the input as JSON"),
    ],
    actions: {
      ...(view.status && { "Run in this thread": inThisThread }),
      "Run in a new thread": (attempt) => startThread(graph, request(), attempt),
    },
  };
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
  return { key, value, text: () => control.value, element: field(key, control, null, key) };
}

function inputField(view, key, schema) {
  const [kind, ...others] = (schema.anyOf ?? [schema]).filter((each) => each.type !== "null");
  const choices = kind?.type === "boolean" ? [true, false] : kind?.enum;
  if (choices && !others.length) return choiceField(key, choices);
  const use = view.report?.keys.find((each) => each.key === key && !each.subgraph);
  const isChat = isChatKey(use);
  const isText = (schema.anyOf ?? [schema]).some((each) => each.type === "string");
  const control =
    isChat || isText ? h("textarea", { rows: isChat ? 3 : 1, dir: "auto" }) : codeArea("", 1);
  const hint = isChat
    ? "a message from the user"
    : isText
      ? (kind?.format ?? "text")
      : `${use?.type ?? schema.type ?? "any"}, as JSON`;
  function value() {
    if (isChat) return [{ role: "user", content: control.value }];
    return isText ? control.value : parseTyped(control.value, key);
  }
  return { key, value, text: () => control.value.trim(), element: field(key, control, hint, key) };
}
