// Building elements. A string is always appended as text: nothing in the page parses markup.

import { carryOver, keep } from "./keeping.js";

export const byId = (id) => document.getElementById(id);

export const h = (tag, props, ...children) => made(document.createElement(tag), props, children);

export const svg = (tag, props, ...children) =>
  made(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

const isShown = (value) => value !== false && value != null;
const shown = (children) => children.flat(Infinity).filter(isShown);

function made(element, props, children) {
  for (const [name, value] of Object.entries(props ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of shown(children)) element.append(child);
  return element;
}

/** Replace an element's children. One that stays is not touched, and `carryOver` serves the rest. */
export function fill(element, ...children) {
  const wanted = shown(children).map((each) => (each instanceof Node ? each : new Text(each)));
  const staying = new Set(wanted);
  carryOver(element, () => {
    for (const old of [...element.childNodes]) if (!staying.has(old)) old.remove();
    let next = element.firstChild;
    for (const child of wanted) {
      if (child === next) next = next.nextSibling;
      else element.insertBefore(child, next);
    }
  });
}

/** An empty state: what is missing, and what to do about it. */
export const notice = (title, ...advice) =>
  h(
    "div",
    { class: "notice" },
    h("h3", {}, title),
    advice.map((each) => h("p", {}, each)),
  );

export const loading = () => h("div", { class: "notice loading" }, "Loading…");

export const failure = (error, retry) =>
  h(
    "div",
    { class: "notice failure", role: "alert" },
    h("h3", {}, "This could not be loaded"),
    h("p", {}, error.message),
    h("button", { onclick: retry }, "Try again"),
  );

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const section = (title, ...content) =>
  h("section", { class: "part" }, h("h3", {}, title), content);

export const card = (title, ...content) =>
  h("div", { class: "card" }, h("header", {}, title), content);

/** Give an element a name, by which it is found again when its surroundings are redrawn. */
export const named = (id, element) => ((element.dataset.id = id), element);

export const isAtBottom = (scroller) =>
  scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;

/** The first `size` items, and a button for more. With `fromEnd`, the last ones. */
export function paged(items, render, { size = 50, fromEnd = false } = {}) {
  let count = 0;
  const more = h("button", { type: "button", class: "more", onclick: () => reveal(2 * count) });
  const pages = h("div", { class: "pages" }, more);

  function reveal(upTo) {
    const [from, to] = [count, (count = Math.min(items.length, Math.max(count, upTo)))];
    const [start, end] = fromEnd ? [items.length - to, items.length - from] : [from, to];
    const page = shown(items.slice(start, end).map((item, at) => render(item, start + at)));
    more[fromEnd ? "after" : "before"](...page);
    const left = (items.length - count).toLocaleString();
    more.textContent = `Show ${fromEnd ? "earlier" : "more"} (${left} left)`;
    if (count === items.length && more === document.activeElement)
      more.closest("[tabindex]")?.focus({ preventScroll: true });
    more.hidden = count === items.length;
  }

  reveal(size);
  if (!fromEnd) return keep(pages, "pages", { save: () => count, restore: reveal });
  // While a list grows at its end, someone who reads further up keeps its first shown item.
  const isRead = () => !isAtBottom(pages.closest(".scroll") ?? pages);
  return keep(pages, "pages", {
    save: () => (count > size || isRead() ? items.length - count : undefined),
    restore: (first) => reveal(items.length - first),
  });
}

/** A line that opens. `build` is called when it first does, and may be async. */
export function expandable(id, summary, build, { open = false, ...props } = {}) {
  const content = h("div", { class: "branch" });
  const element = h("details", { ...props, ontoggle: load }, h("summary", {}, summary), content);
  let isBuilt = false;
  function load() {
    if (isBuilt || !element.open) return;
    isBuilt = true;
    const built = build();
    if (!(built instanceof Promise)) return content.append(...shown([built]));
    const retry = () => ((isBuilt = false), load());
    built.catch((error) => failure(error, retry)).then((made) => fill(content, made));
  }
  const restore = (isOpen) => ((element.open = isOpen), load());
  restore(open);
  return keep(element, id, {
    save: () => (element.open === open ? undefined : element.open),
    restore,
  });
}

/** Resolves when the pointer is released, or has been held for longer than a click takes. */
const released = () =>
  new Promise((done) => {
    addEventListener("pointerup", () => setTimeout(done), { once: true });
    setTimeout(done, 1000);
  });

/**
 * A function `show(key, build)` that fills `element` with what `build` resolves to, unless that key
 * is showing. One build runs at a time and only the newest waits, so holding a key down is cheap.
 * `around` can act before and after the content is replaced.
 */
export function loader(element, around = (key, replace) => replace()) {
  let wanted = {};
  let busy = false;
  // What is replaced between the press and the release of a button gets no click.
  let pressing = null;
  element.addEventListener("pointerdown", () => (pressing = released()));

  async function work() {
    if (busy) return;
    busy = true;
    element.setAttribute("aria-busy", "true");
    if (!element.firstChild) fill(element, loading());
    for (let done; done !== wanted;) {
      done = wanted;
      const content = await Promise.resolve()
        .then(done.build)
        .catch((error) => failure(error, work));
      await pressing;
      around(done.key, () => fill(element, content));
    }
    element.removeAttribute("aria-busy");
    busy = false;
  }

  return (key, build) => {
    if (JSON.stringify(key) === JSON.stringify(wanted.key)) return;
    wanted = { key, build };
    work();
  };
}
