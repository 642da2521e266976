// Chat messages, as LangChain's objects or as dicts with a role. Nothing that they link to is loaded.

import { badge, expandable, h } from "./dom.js";
import { clip } from "./format.js";
import { isRecord } from "./json.js";
import { keep } from "./keeping.js";
import { drawText, drawValue } from "./value.js";

const LONG_TEXT = 3000;
const ROLES = new Map([
  ["human", "user"],
  ["ai", "assistant"],
  ["AIMessageChunk", "assistant"],
  ["system", "system"],
  ["tool", "tool"],
  ["function", "tool"],
]);
const STYLED = new Set(ROLES.values());
const CALL_BLOCKS = new Set(["tool_use", "tool_call", "function_call", "invalid_tool_call"]);

const roleOf = (message) => ROLES.get(message.type) ?? ROLES.get(message.role) ?? message.role;
const listOf = (value) => (Array.isArray(value) ? value : []);
const blocksOf = ({ content }) => (Array.isArray(content) ? content : [content]);

export const isMessage = (value) =>
  isRecord(value) && "content" in value && typeof roleOf(value) === "string";

/** The calls that a message makes, those that could not be parsed included. */
export const callsOf = (message) =>
  [...listOf(message.tool_calls), ...listOf(message.invalid_tool_calls)].filter(isRecord);

/** What a message says, without its other blocks. */
export const textOf = (message) =>
  blocksOf(message)
    .map((block) => (block?.type === "text" ? block.text : block))
    .filter((text) => typeof text === "string")
    .join("");

/**
 * `actions` go in its header. `resultOf(call)` draws what a call gave, where that is known. A text
 * of more than `most` characters shows its start until asked.
 */
export function drawMessage(message, { actions, resultOf = () => null, most = LONG_TEXT } = {}) {
  const [role, calls] = [roleOf(message), callsOf(message)];
  const { refusal, reasoning_content, reasoning } = { ...message, ...message.additional_kwargs };
  const isDrawnAsCall = (block) =>
    CALL_BLOCKS.has(block?.type) && calls.some(({ id }) => id === (block.call_id ?? block.id));
  const fields = h("div", { class: "fields", hidden: true });
  const toggle = h("button", { type: "button", class: "link", "aria-expanded": "false" }, "Fields");
  function showFields(isShown) {
    if (!fields.firstChild) fields.append(drawValue(message));
    fields.hidden = !isShown;
    toggle.ariaExpanded = String(isShown);
  }
  toggle.onclick = () => showFields(fields.hidden);
  const element = h(
    "article",
    { class: `message ${STYLED.has(role) ? role : ""}` },
    h(
      "header",
      {},
      h("span", { class: "role" }, role),
      typeof message.name === "string" && h("code", {}, message.name),
      message.status === "error" && badge("error", "bad"),
      h("span", { class: "spacer" }),
      actions,
      toggle,
    ),
    Boolean(reasoning_content || reasoning) && drawReasoning(reasoning_content || reasoning),
    blocksOf(message)
      .filter((block) => !isDrawnAsCall(block))
      .map((block) => drawBlock(block, most)),
    typeof refusal === "string" && drawTrouble("refusal", refusal),
    listOf(message.tool_calls).map((call) => drawCall(call, resultOf(call))),
    listOf(message.invalid_tool_calls).map((call) => drawInvalidCall(call, resultOf(call))),
    fields,
  );
  return keep(element, typeof message.id === "string" ? message.id : "message", {
    save: () => !fields.hidden || undefined,
    restore: showFields,
  });
}

const paragraph = (text, most = LONG_TEXT) => h("p", { dir: "auto" }, drawText(text, most));

function drawBlock(block, most) {
  const type = typeof block?.type === "string" ? block.type : "";
  const text = type === "text" ? block.text : block;
  if (text === "" || text === null) return null;
  if (typeof text === "string") return paragraph(text, most);
  if (/reasoning|thinking/.test(type)) return drawReasoning(block);
  if (type === "refusal") return drawTrouble("refusal", block.refusal);
  if (type === "invalid_tool_call") return drawInvalidCall(block);
  const isError = /error/.test(type) || block.is_error === true || block.status === "error";
  if (isError) return drawTrouble("error", block.error?.message ?? block.message ?? block);
  return drawValue(block, 0);
}

function drawReasoning(block) {
  const summary = listOf(block.summary).map((part) => part?.text);
  const given = typeof block === "string" ? block : (block.reasoning ?? block.thinking);
  const text = typeof given === "string" ? given : summary.join("\n\n");
  const preview = text ? clip(text, 120) : "The provider does not show it.";
  return expandable(
    "reasoning",
    [badge("reasoning"), " ", h("span", { class: "preview" }, preview)],
    () => (text ? paragraph(text) : drawValue(block)),
    { class: "reasoning" },
  );
}

const drawTrouble = (kind, told) =>
  h(
    "div",
    { class: "trouble bad" },
    badge(kind, "bad"),
    typeof told === "string" ? paragraph(told) : drawValue(told ?? null),
  );

function drawCall(call, result) {
  const name = call?.name ?? call?.function?.name;
  if (typeof name !== "string") return drawValue(call);
  return h(
    "div",
    { class: "call", "data-id": "call" },
    h("code", {}, `→ ${name}`),
    drawValue(call.args ?? call.function?.arguments ?? {}),
    result,
  );
}

const drawInvalidCall = (call, result) =>
  h(
    "div",
    { class: "call invalid", "data-id": "invalid" },
    h("code", {}, `→ ${call?.name ?? "a tool without a name"}`),
    drawValue(call?.args ?? null),
    drawTrouble("invalid call", call?.error ?? "The model's arguments could not be parsed."),
    result,
  );
