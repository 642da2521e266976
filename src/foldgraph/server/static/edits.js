// The differences between two states.

import { h, paged } from "./dom.js";
import { isRecord } from "./json.js";
import { brief, drawRich, isScalar } from "./value.js";

/** The heading above gives the key, so the first part of each path is left out. */
export const drawEdits = (edits) =>
  h("div", { class: "edits" }, paged(edits, drawEdit, { size: 20 }));

const isShort = (value) => isScalar(value) && brief(value, 100).length < 32;

function drawEdit({ kind, path, before, after }) {
  const place = path
    .slice(1)
    .map((part) => (typeof part === "number" ? `[${part}]` : `.${part}`))
    .join("");
  const line = (tone, sign, content) =>
    h(
      "div",
      { class: `edit ${tone}`, "data-id": tone + place },
      h("span", { class: "sign", role: "img", "aria-label": tone }, sign),
      place !== "" && h("code", { class: "place" }, place),
      h("div", { class: "content" }, content),
    );
  switch (kind) {
    case "added":
      return line("added", "+", drawRich(after));
    case "removed":
      return line("removed", "−", drawRich(before));
    case "extended":
      return line("added", "…+", drawRich(after));
    case "reordered":
      return line("reordered", "↕", "The same items, in another order");
    default:
      if (isShort(before) && isShort(after)) {
        const [was, is] = [h("del", {}, drawRich(before)), h("ins", {}, drawRich(after))];
        return line("replaced", "~", [was, " → ", is]);
      }
      return within(path, before, after).map(drawEdit);
  }
}

/** What differs inside two versions of one record. Anything else is taken out and put in whole. */
function within(path, before, after) {
  const fields = areAlike(before, after) ? Object.keys({ ...before, ...after }) : [];
  const edits = fields.flatMap((name) => {
    const edit = { path: [...path, name], before: before[name], after: after[name] };
    if (!Object.hasOwn(before, name)) return { ...edit, kind: "added" };
    if (!Object.hasOwn(after, name)) return { ...edit, kind: "removed" };
    const isSame = JSON.stringify(edit.before) === JSON.stringify(edit.after);
    return isSame ? [] : { ...edit, kind: "replaced" };
  });
  if (edits.length) return edits;
  return ["removed", "added"].map((kind) => ({ kind, path, before, after }));
}

const areAlike = (before, after) =>
  [before, after].every((each) => isRecord(each) && !each.__type__) &&
  before.__class__ === after.__class__ &&
  Object.keys(before).some((name) => Object.hasOwn(after, name));
