// The form that answers an interrupt. Requests to approve a tool's call get one of their own.

import { approvalForm } from "./approvals.js";
import { h } from "./dom.js";
import { textArea } from "./forms.js";
import { isRecord, parseTyped } from "./json.js";
import { drawRich, drawText, drawValue } from "./value.js";

/** The `body` and `actions` of a form that calls `answer(value, attempt)`. */
export function interruptForm({ value, response_schema: schema }, answer) {
  const approval = approvalForm(value, schema, answer);
  if (approval) return approval;
  const asked =
    typeof value === "string"
      ? h("p", { class: "lead", dir: "auto" }, drawText(value))
      : drawRich(value);
  if (schema?.type === "boolean") {
    const [No, Yes] = [false, true].map((given) => (attempt) => answer(given, attempt));
    return { body: asked, actions: { No, Yes } };
  }
  const wantsText = !schema || schema.type === "string";
  const input = textArea("Answer", { placeholder: "Your answer" });
  if (!schema) input.oninput = suggest;
  const asText = { "Answer as text": (attempt) => answer(input.value, attempt) };
  const asJson = {
    "Answer as JSON": (attempt) => answer(parseTyped(input.value, "The answer"), attempt),
  };

  /** Someone who types an object or a list does not mean it as a string. */
  function suggest() {
    const [json, text] = input.form.querySelectorAll("footer button");
    json.classList.toggle("primary", isContainer(input.value));
    text.classList.toggle("primary", !isContainer(input.value));
  }

  return {
    body: [asked, schema ? drawValue(schema, 0, "expects") : null, input],
    actions: wantsText ? { ...asJson, ...asText } : { ...asText, ...asJson },
  };
}

function isContainer(text) {
  try {
    const parsed = JSON.parse(text);
    return Array.isArray(parsed) || isRecord(parsed);
  } catch {
    return false;
  }
}
