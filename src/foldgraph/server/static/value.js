// Any value of the state, as a tree that builds its branches when they are opened.
//
// The server marks what JSON cannot hold. An object has a `__class__`. Any other such value has a
// `__type__`, and its `text`, its `items` or its `entries`.

import { expandable, h, paged } from "./dom.js";
import { clip, count } from "./format.js";
import { isRecord } from "./json.js";
import { keep } from "./keeping.js";
import { drawMessage, isMessage } from "./messages.js";

const LONG_TEXT = 700;

/** A value in which messages look like messages. */
export function drawRich(value) {
  if (isMessage(value)) return drawMessage(value);
  if (!Array.isArray(value) || !value.length || !value.every(isMessage)) return drawValue(value);
  return h(
    "div",
    { class: "stack" },
    paged(value, (each) => drawMessage(each), { size: 10, fromEnd: true }),
  );
}

/** `depth` levels start open, unless they are short enough to be read closed. */
export function drawValue(value, depth = 1, name = null) {
  const label = name !== null && h("span", { class: "label" }, `${name}: `);
  const held = partsOf(value);
  if (!held?.entries.length || isBrief(held))
    return h("div", { class: "value", "data-id": name }, label, inline(value));
  const size = count(held.entries.length, held.isList ? "item" : "key");
  const kind = "__class__" in value ? held.type : [held.type, size].filter(Boolean).join(" of ");
  return expandable(
    name ?? "value",
    [label, h("span", { class: "kind" }, kind), h("span", { class: "preview" }, preview(held))],
    () => paged(held.entries, ([key, item]) => drawValue(item, depth - 1, key)),
    { class: "value", open: depth > 0 },
  );
}

/** Text, of which a long one shows its start until asked. */
export function drawText(text, most = LONG_TEXT) {
  if (text.length <= most * 1.2) return text;
  let isWhole;
  function restore() {
    if (whole.contains(document.activeElement))
      whole.closest("[tabindex]")?.focus({ preventScroll: true });
    whole.replaceChildren(text);
    isWhole = true;
  }
  const label = `Show all ${count(text.length, "character")}`;
  const whole = h(
    "span",
    {},
    `${text.slice(0, most)}… `,
    h("button", { type: "button", class: "link", onclick: restore }, label),
  );
  return keep(whole, "text", { save: () => isWhole, restore });
}

export const isScalar = (value) => !partsOf(value);

/** A container's type, if it is no plain list or dict, and its entries with their keys as text. */
function partsOf(value) {
  if (Array.isArray(value)) return { isList: true, entries: [...value.entries()] };
  if (!isRecord(value)) return null;
  const { __type__: type, __class__: name, ...fields } = value;
  if (!type) return { type: name?.split(":").at(-1), entries: Object.entries(fields) };
  if (value.items) return { type, isList: true, entries: [...value.items.entries()] };
  if (!value.entries) return null;
  const isWord = (key) => typeof key === "string" && !/^[-\d]/.test(key);
  const asText = (key) => (isWord(key) ? key : h("span", {}, inline(key)).textContent);
  const entries = value.entries.map(([key, item]) => [asText(key), item]);
  return { type: type === "dict" ? null : type, entries };
}

function isBrief({ entries }) {
  const isFlat =
    entries.length <= 12 && entries.every(([, item]) => !partsOf(item)?.entries.length);
  return isFlat && entries.map(([key, item]) => key + brief(item, 100)).join().length < 90;
}

/** A value that holds no others, as Python would write it if JSON cannot. */
function scalarText(value) {
  if (!isRecord(value)) return JSON.stringify(value);
  const { __type__: type, text } = value;
  if (["int", "float", "bytes"].includes(type)) return text;
  return "json" in value ? `${type}.${text}` : `${type}(${JSON.stringify(text)})`;
}

function inline(value) {
  if (typeof value === "string")
    return h("span", { class: "string" }, '"', h("bdi", {}, drawText(value)), '"');
  const held = partsOf(value);
  if (!held) {
    const isNumber = typeof value === "number" || ["int", "float"].includes(value?.__type__);
    return h("span", { class: isNumber ? "number" : "constant" }, drawText(scalarText(value)));
  }
  const { type, isList, entries } = held;
  const items = entries.map(([key, item], at) => [
    at > 0 && ", ",
    !isList && h("span", { class: "label" }, `${key}: `),
    inline(item),
  ]);
  if (type === "tuple") return ["(", items, entries.length === 1 && ",", ")"];
  return isList ? [type, type ? "([" : "[", items, type ? "])" : "]"] : [type, "{", items, "}"];
}

/** A value in a few characters. */
export function brief(value, most = 40) {
  const held = partsOf(value);
  if (held)
    return held.type === "tuple" ? "(…)" : (held.type ?? "") + (held.isList ? "[…]" : "{…}");
  return typeof value === "string"
    ? JSON.stringify(clip(value, most))
    : clip(scalarText(value), most);
}

const preview = ({ isList, entries }) =>
  entries
    .slice(0, 6)
    .map(([key, item]) => (isList ? brief(item) : `${key}: ${brief(item)}`))
    .join(", ");
