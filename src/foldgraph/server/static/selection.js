// What is selected lives in the URL's fragment, so links, reloading and Back all work.

const NAMES = ["graph", "thread", "step", "base", "call", "tab", "key", "within", "item"];
const listeners = [];

export function selection() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(NAMES.map((name) => [name, given.get(name)]));
}

/** The fragment of the selection with these changes. */
export function link(changes) {
  const entries = Object.entries({ ...selection(), ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value != null))}`;
}

/** The changes that go with choosing another thread. */
export const ofThread = (thread) => ({ thread, step: null, base: null, call: null, item: null });

/** The changes that go with choosing a key of the graph, or of a subgraph such as "team/research". */
export const ofKey = (key, within) => ({ key, within: within || null, item: null });

export function select(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", link(changes));
  listeners.forEach((listener) => listener());
}

export function onSelect(listener) {
  listeners.push(listener);
  addEventListener("hashchange", listener);
}
