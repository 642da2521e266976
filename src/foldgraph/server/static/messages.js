// Chat messages, as LangChain's objects or as dicts with a role. Nothing that they link to is loaded.

import { badge, h } from "./dom.js";
import { isRecord } from "./json.js";
import { drawText, drawValue } from "./value.js";

const ROLES = new Map([
  ["human", "user"],
  ["ai", "assistant"],
  ["AIMessageChunk", "assistant"],
  ["system", "system"],
  ["tool", "tool"],
  ["function", "tool"],
]);
const STYLED = new Set(ROLES.values());

const roleOf = (message) => ROLES.get(message.type) ?? ROLES.get(message.role) ?? message.role;

export const isMessage = (value) =>
  isRecord(value) && "content" in value && typeof roleOf(value) === "string";

export function drawMessage(message, action) {
  const role = roleOf(message);
  const calls = Array.isArray(message.tool_calls) ? message.tool_calls : [];
  const blocks = Array.isArray(message.content) ? message.content : [message.content];
  const fields = h("div", { class: "fields", hidden: true });
  function toggle(event) {
    if (!fields.firstChild) fields.append(drawValue(message));
    fields.hidden = !fields.hidden;
    event.currentTarget.setAttribute("aria-expanded", !fields.hidden);
  }
  return h(
    "article",
    { class: `message ${STYLED.has(role) ? role : ""}` },
    h(
      "header",
      {},
      h("span", { class: "role" }, role),
      typeof message.name === "string" && h("code", {}, message.name),
      message.status === "error" && badge("error", "bad"),
      h("span", { class: "spacer" }),
      action,
      h("button", { class: "link", "aria-expanded": "false", onclick: toggle }, "Fields"),
    ),
    blocks.map(drawBlock),
    calls.map(drawCall),
    fields,
  );
}

function drawBlock(block) {
  const text = block?.type === "text" ? block.text : block;
  if (text === "" || text === null) return null;
  return typeof text === "string" ? h("p", {}, drawText(text, 1500)) : drawValue(block, 0);
}

function drawCall(call) {
  const name = call?.name ?? call?.function?.name;
  if (typeof name !== "string") return drawValue(call);
  return h(
    "div",
    { class: "call" },
    h("code", {}, `→ ${name}`),
    drawValue(call.args ?? call.function?.arguments ?? {}),
  );
}
