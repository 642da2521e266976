// Forms, in a modal dialog or in the page. A failed action keeps what was typed, and says why.

import { h } from "./dom.js";

export const field = (name, control, hint) =>
  h("label", { class: "field" }, h("span", {}, name, hint && h("small", {}, hint)), control);

export const codeArea = (text, rows) =>
  h("textarea", { class: "code", rows, spellcheck: "false" }, text);

/** `actions` are async functions by their button's label. The last is the main one. */
export function form({ body, actions, extra, onDone }) {
  const error = h("p", { class: "form-error", role: "alert", hidden: true });
  const buttons = Object.keys(actions).map((label, at, all) =>
    h("button", { class: at === all.length - 1 && "primary" }, label),
  );
  let busy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = error.hidden = true;
    try {
      await actions[event.submitter.textContent]();
      onDone?.();
    } catch (cause) {
      Object.assign(error, { textContent: cause.message, hidden: false });
    }
    busy = false;
  }

  function onkeydown(event) {
    const submits = event.ctrlKey || event.metaKey || event.target.matches("input");
    if (event.key !== "Enter" || event.isComposing || !submits) return;
    event.preventDefault();
    event.currentTarget.requestSubmit(buttons.at(-1));
  }

  return h("form", { onsubmit, onkeydown }, body, error, h("footer", {}, extra, buttons));
}

/** Resolves when the dialog has closed. */
export function openDialog({ title, intro, body, actions, cancellable = true }) {
  const close = () => dialog.close();
  const extra =
    cancellable && h("button", { type: "button", class: "quiet", onclick: close }, "Cancel");
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("h2", {}, title),
    h("p", { class: "muted" }, intro),
    form({ body, actions, extra, onDone: close }),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((closed) => dialog.addEventListener("close", () => closed(dialog.remove())));
}
