// Any value of the state, as a tree that builds its branches when they are opened.

import { h, paged } from "./dom.js";
import { clip, count } from "./format.js";
import { isRawNumber, isRecord } from "./json.js";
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
  const entries = entriesOf(value);
  if (!entries?.length || isBrief(value)) return h("div", { class: "value" }, label, inline(value));
  const size = count(entries.length, Array.isArray(value) ? "item" : "key");
  const branch = h(
    "details",
    { class: "value", ontoggle: build },
    h(
      "summary",
      {},
      label,
      h("span", { class: "kind" }, className(value) ?? size),
      h("span", { class: "preview" }, preview(value)),
    ),
  );
  function build() {
    if (branch.children.length > 1) return;
    branch.append(
      h(
        "div",
        { class: "branch" },
        paged(entries, ([key, item]) => drawValue(item, depth - 1, key)),
      ),
    );
  }
  if ((branch.open = depth > 0)) build();
  return branch;
}

/** Text, of which a long one shows its start until asked. */
export function drawText(text, most = LONG_TEXT) {
  if (text.length <= most * 1.2) return text;
  const onclick = () => whole.replaceChildren(text);
  const whole = h(
    "span",
    {},
    `${text.slice(0, most)}… `,
    h("button", { class: "link", onclick }, `Show all ${count(text.length, "character")}`),
  );
  return whole;
}

function entriesOf(value) {
  if (Array.isArray(value)) return [...value.entries()];
  if (!isRecord(value)) return null;
  return Object.entries(value).filter(([key]) => !(key === "__class__" && className(value)));
}

const className = (value) =>
  typeof value.__class__ === "string" ? value.__class__.split(":").at(-1) : null;

function isBrief(value) {
  const entries = entriesOf(value);
  const isFlat = entries.length <= 12 && entries.every(([, item]) => !entriesOf(item)?.length);
  return isFlat && JSON.stringify(entries).length < 100;
}

function inline(value) {
  if (typeof value === "string") return h("span", { class: "string" }, '"', drawText(value), '"');
  const entries = entriesOf(value);
  if (!entries) {
    const isNumber = typeof value === "number" || isRawNumber(value);
    return h("span", { class: isNumber ? "number" : "constant" }, JSON.stringify(value));
  }
  const isList = Array.isArray(value);
  const items = entries.map(([key, item], at) => [
    at > 0 && ", ",
    !isList && h("span", { class: "label" }, `${key}: `),
    inline(item),
  ]);
  return isList ? ["[", items, "]"] : [className(value), "{", items, "}"];
}

function preview(value) {
  const brief = (item) => {
    if (entriesOf(item)) return Array.isArray(item) ? "[…]" : "{…}";
    return JSON.stringify(typeof item === "string" ? clip(item, 40) : item);
  };
  const items = entriesOf(value).slice(0, 6);
  return items
    .map(([key, item]) => (Array.isArray(value) ? brief(item) : `${key}: ${brief(item)}`))
    .join(", ");
}
