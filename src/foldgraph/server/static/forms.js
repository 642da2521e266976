// Forms, in a modal dialog or in the page. A failed action keeps what was typed, and says why.

import { fill, h } from "./dom.js";

/** `key` is what the server calls the field when it has a problem with it. */
export const field = (name, control, hint, key) =>
  h(
    "label",
    { class: "field", "data-key": key },
    h("span", {}, name, hint && h("small", {}, hint)),
    control,
  );

export const codeArea = (text, rows) =>
  h("textarea", { class: "code", rows, spellcheck: "false" }, text);

export const textArea = (label, props) =>
  h("textarea", { rows: 1, dir: "auto", "aria-label": label, ...props });

/** What the server has against a request. The person may send it all the same. */
export class Problems extends Error {
  constructor(problems) {
    super(problems.map(({ message }) => message).join("\n"));
    this.problems = problems;
  }
}

/**
 * `actions` are async functions by their button's label. The last is the main one. Each gets the
 * `attempt`, an object that lasts until one succeeds, and holds the problems that are `accepted`.
 */
export function form({ body, actions, extra, onDone, enterSubmits = false }) {
  const alert = h("div", { class: "form-error", role: "alert", hidden: true });
  const buttons = Object.keys(actions).map((label, at, all) =>
    h("button", { class: at === all.length - 1 && "primary" }, label),
  );
  const element = h("form", { onsubmit, onkeydown }, body, alert, h("footer", {}, extra, buttons));
  let attempt = {};

  async function perform(action, accepted = []) {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action(Object.assign(attempt, { accepted }));
      attempt = {};
      report(null);
      onDone?.();
    } catch (error) {
      report(error, action);
    }
    element.ariaBusy = null;
  }

  function report(error, action) {
    const problems = error?.problems ?? [];
    const accepted = problems.map(({ message }) => message);
    const onclick = () => perform(action, accepted);
    alert.hidden = !error;
    fill(
      alert,
      error && h("p", {}, error.message),
      problems.length > 0 && h("button", { type: "button", onclick }, "Send anyway"),
    );
    for (const each of element.querySelectorAll(".field[data-key]")) {
      const isAtFault = problems.some(({ key }) => key === each.dataset.key);
      each.lastChild.ariaInvalid = isAtFault ? "true" : null;
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    perform(actions[event.submitter.textContent]);
  }

  function onkeydown(event) {
    const isPlainEnough = event.target.matches("input") || (enterSubmits && !event.shiftKey);
    const submits = event.ctrlKey || event.metaKey || isPlainEnough;
    if (event.key !== "Enter" || event.isComposing || !submits) return;
    if (event.target.matches("button") && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const main = element.querySelector("footer .primary");
    if (main && !event.repeat) element.requestSubmit(main);
  }

  return element;
}

// The second click of a double click may land on a button that was not there at the first, such as
// the Yes of the next interrupt. So may a key that is held down.
const isAction = ({ target }) => target.closest?.("form button:not(.more, .link)");
addEventListener("click", (event) => event.detail > 1 && isAction(event) && stop(event), true);
addEventListener(
  "keydown",
  (event) => event.repeat && isAction(event) && isPress(event) && stop(event),
  true,
);
const isPress = ({ key }) => key === "Enter" || key === " ";
const stop = (event) => (event.preventDefault(), event.stopPropagation());

const unfinished = new Map();

/** Open the dialog that `build` describes, or the one of this name that was closed unfinished. */
export function resumeDialog(name, build) {
  if (document.querySelector("dialog[open]")) return;
  if (!unfinished.has(name))
    unfinished.set(
      name,
      makeDialog(build(), () => unfinished.delete(name)),
    );
  return show(unfinished.get(name));
}

/** Resolves when the dialog has closed. */
export const openDialog = (options) => show(makeDialog(options));

function makeDialog({ title, intro, body, actions, cancellable = true }, onDone) {
  const close = () => dialog.close();
  const extra =
    cancellable && h("button", { type: "button", class: "quiet", onclick: close }, "Cancel");
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("h2", {}, title),
    h("p", { class: "muted" }, intro),
    form({ body, actions, extra, onDone: () => (onDone?.(), close()) }),
  );
  return dialog;
}

function show(dialog) {
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((closed) =>
    dialog.addEventListener("close", () => closed(dialog.open || dialog.remove()), { once: true }),
  );
}
