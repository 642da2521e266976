// Building elements. A string is always appended as text: nothing in the page parses markup.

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

/** Replace an element's children. The focus moves to the new child of the same `data-id`. */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...shown(children));
  if (!focused || focused === element) return;
  const twin = element.querySelector(`[data-id="${CSS.escape(focused.dataset.id ?? "")}"]`);
  (twin ?? element).focus({ preventScroll: true });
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

/** The first `size` items, and a button for more. With `fromEnd`, the last ones. */
export function paged(items, render, { size = 50, fromEnd = false } = {}) {
  let count = 0;
  const more = h("button", { class: "more", onclick: reveal });

  function nextPage() {
    const [from, to] = [count, (count = Math.min(items.length, count + Math.max(size, count)))];
    const [start, end] = fromEnd ? [items.length - to, items.length - from] : [from, to];
    const left = (items.length - count).toLocaleString();
    more.textContent = `Show ${fromEnd ? "earlier" : "more"} (${left} left)`;
    more.hidden = count === items.length;
    return shown(items.slice(start, end).map((item, at) => render(item, start + at)));
  }

  function reveal() {
    more[fromEnd ? "after" : "before"](...nextPage());
  }

  const first = nextPage();
  if (more.hidden) return first;
  return fromEnd ? [more, first] : [first, more];
}

/**
 * A function `show(key, build)` that fills `element` with what `build` resolves to, unless that key
 * is showing. One build runs at a time and only the newest waits, so holding a key down is cheap.
 */
export function loader(element, onShown = () => {}) {
  let wanted = {};
  let busy = false;

  async function work() {
    if (busy) return;
    busy = true;
    element.setAttribute("aria-busy", "true");
    if (!element.firstChild) fill(element, loading());
    for (let done; done !== wanted;) {
      done = wanted;
      try {
        fill(element, await done.build());
      } catch (error) {
        fill(element, failure(error, work));
      }
      onShown(done.key);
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
