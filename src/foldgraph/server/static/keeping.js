// What a person has done to part of the page outlasts its being drawn again.
//
// An element's address is made of the `data-id`s around it. Before a redraw, the focus and whatever
// `keep` was told of are noted by address. After it, they go to the new elements at those addresses.

const keepers = new WeakMap();
const CONTROLS = new Set(["A", "BUTTON", "INPUT", "SELECT", "SUMMARY", "TEXTAREA"]);

/** `keeper.save()` gives the element's state, or nothing; `keeper.restore(state)` applies one. */
export function keep(element, id, keeper) {
  element.dataset.id = id;
  keepers.set(element, keeper);
  return element;
}

/** A text field that keeps what was typed into it, and where the caret was. */
export const keepTyped = (input, id) =>
  keep(input, id, {
    save: () =>
      input.value === input.defaultValue && input !== document.activeElement
        ? undefined
        : [input.value, input.selectionStart, input.selectionEnd],
    restore: ([value, start, end]) => ((input.value = value), input.setSelectionRange(start, end)),
  });

/** Call `replace`, which changes what `root` holds. */
export function carryOver(root, replace) {
  const focused = root.contains(document.activeElement) && document.activeElement;
  const before = new Map();
  for (const [address, element] of addressed(root)) {
    before.set(address, { element, state: keepers.get(element)?.save() });
  }
  replace();
  for (const [address, element] of addressed(root)) {
    const old = before.get(address);
    if (!old || old.element === element) continue;
    if (old.state !== undefined) keepers.get(element)?.restore(old.state);
    if (old.element === focused) element.focus({ preventScroll: true });
  }
  if (focused && !root.contains(document.activeElement))
    root.closest("[tabindex]")?.focus({ preventScroll: true });
}

/** An element's children are looked at after it, so restoring it may build them. */
function* addressed(parent, around = "", counts = new Map()) {
  for (const child of parent.children) {
    const name = child.dataset.id ?? (CONTROLS.has(child.tagName) ? child.tagName : null);
    let address = around;
    if (name !== null) {
      const place = `${around}/${name}`;
      counts.set(place, (counts.get(place) ?? 0) + 1);
      yield [(address = `${place} ${counts.get(place)}`), child];
    }
    yield* addressed(child, address, counts);
  }
}

/** Make the `items` in `group` one stop for Tab, and let the arrow keys move among them. */
export function rove(group, items, onMove = () => {}) {
  const all = () => [...group.querySelectorAll(items)];
  function settle(wanted) {
    const stop =
      all().find((each) => each === document.activeElement) ?? wanted ?? group.querySelector(items);
    for (const each of all()) each.setAttribute("tabindex", each === stop ? 0 : -1);
  }
  group.addEventListener("keydown", (event) => {
    const [list, at] = [all(), all().indexOf(event.target)];
    const to = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: list.length - 1 }[event.key];
    if (to === undefined || at < 0) return;
    event.preventDefault();
    if (!list[to]) return;
    list[to].focus();
    settle();
    onMove(list[to]);
  });
  return settle;
}
