// The differences between two states.

import { h, paged } from "./dom.js";
import { drawRich } from "./value.js";

/** `skip` is the number of leading parts of each path that the heading above already gives. */
export const drawEdits = (edits, skip = 1) =>
  h(
    "div",
    { class: "edits" },
    paged(edits, (edit) => drawEdit(edit, skip), { size: 20 }),
  );

const isShort = (value) =>
  (value === null || typeof value !== "object") && String(value).length < 28;

function drawEdit(edit, skip, around = "") {
  const place =
    around +
    edit.path
      .slice(skip)
      .map((part) => (typeof part === "number" ? `[${part}]` : `.${part}`))
      .join("");
  const line = (tone, sign, content) =>
    h(
      "div",
      { class: `edit ${tone}` },
      h("span", { class: "sign", role: "img", "aria-label": tone }, sign),
      place !== "" && h("code", { class: "place" }, place),
      h("div", { class: "content" }, content),
    );
  const [before, after] = [
    () => line("removed", "−", drawRich(edit.before)),
    () => line("added", "+", drawRich(edit.after)),
  ];
  switch (edit.kind) {
    case "added":
      return after();
    case "removed":
      return before();
    case "extended":
      return line("added", "…+", drawRich(edit.after));
    case "reordered":
      return line("reordered", "↕", "The same items, in another order");
    default:
      if (isShort(edit.before) && isShort(edit.after)) {
        return line("replaced", "~", [
          h("del", {}, drawRich(edit.before)),
          " → ",
          h("ins", {}, drawRich(edit.after)),
        ]);
      }
      return edit.details.length
        ? edit.details.map((each) => drawEdit(each, 0, place))
        : [before(), after()];
  }
}
