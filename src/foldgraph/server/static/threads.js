// The list of a graph's threads, the most recently changed first, and searching it.

import { post } from "./api.js";
import { byId, failure, fill, h, notice } from "./dom.js";
import { shortId, when } from "./format.js";
import { rove } from "./keeping.js";
import { link, ofThread, select, selection } from "./selection.js";

const PAGE = 50;
const TYPING_PAUSE = 250;
const [list, filters] = [byId("threads"), byId("filters")];
const settleTabStop = rove(list, ".thread", ({ dataset }) =>
  select(ofThread(dataset.id), { replace: true }),
);

/** The search on show: its `query`, how many threads are `wanted`, and those found so far. */
let search = null;
let graph;
let newestLoad = 0;
let drawn = "";

/** Read the list again. Throws if the server does not answer. */
export async function loadThreads(graphId = graph) {
  graph = graphId;
  const { text, status } = Object.fromEntries(new FormData(filters));
  const query = { graph, text: text.trim(), status: status || null };
  if (JSON.stringify(query) !== JSON.stringify(search?.query)) search = { query, wanted: PAGE };
  // A search for text may read every thread, so it is not repeated by itself.
  else if (query.text && !search.error) return;
  else if (search.isLoading) return void (search.isStale = true);
  await load(search, [], null);
}

/** Ask for pages until there are enough. A page of a search may be short, or even empty. */
async function load(own, found, after) {
  const [number, threads] = [++newestLoad, new Map(found.map((each) => [each.id, each]))];
  Object.assign(own, { isLoading: true, isStale: false });
  try {
    do {
      const page = await post("inspector/threads/search", { ...own.query, after });
      if (number !== newestLoad) return;
      for (const each of page.threads) if (!threads.has(each.id)) threads.set(each.id, each);
      after = page.after;
      const isDone = !after || threads.size >= own.wanted;
      if (isDone || own.query.text) {
        Object.assign(own, { threads: [...threads.values()], after, isDone, error: null });
        showThreads();
      }
    } while (after && threads.size < own.wanted);
  } catch (error) {
    own.error = error;
    if (!own.threads) ((drawn = ""), fill(list, failure(error, reload)));
    throw error;
  } finally {
    own.isLoading = false;
  }
  if (own.isStale) await loadThreads();
}

const reload = () => loadThreads().catch(() => {}); // the list or the next poll reports it

export function showThreads() {
  const { threads, after, isDone, query } = search ?? {};
  const signature = JSON.stringify([
    threads,
    query?.graph,
    isDone,
    !after,
    link(ofThread(null)),
    selection().thread,
  ]);
  if (!threads || signature === drawn) return;
  drawn = signature;
  function more() {
    search.wanted = search.threads.length + PAGE;
    load(search, search.threads, search.after).catch(() => {});
  }
  const nothing =
    query.text || query.status
      ? notice("No thread matches")
      : notice("No threads yet", "Any client's runs show up here.");
  fill(
    list,
    threads.map(drawThread),
    isDone && !threads.length && nothing,
    !isDone && h("p", { class: "notice" }, "Searching older threads…"),
    isDone && after && h("button", { class: "more", onclick: more }, "Show older"),
  );
  settleTabStop(list.querySelector("[aria-current]"));
}

function drawThread({ id, status, updated_at: updated, title, preview, graph: own }) {
  const whose = own === null ? "graph unknown" : own !== search.query.graph && own;
  const about = [status, when(updated), title && shortId(id), whose];
  return h(
    "a",
    {
      class: "thread",
      href: link(ofThread(id)),
      title: id,
      "data-id": id,
      "aria-current": id === selection().thread && "true",
    },
    h("span", { class: `dot ${status}` }),
    h("span", { class: "title", dir: "auto" }, title || shortId(id)),
    preview ? h("span", { class: "preview", dir: "auto" }, preview) : null,
    h("span", { class: "about" }, about.filter(Boolean).join(" · ")),
  );
}

let typing = 0;
filters.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(reload, target.name === "text" ? TYPING_PAUSE : 0);
});
filters.addEventListener("submit", (event) => {
  event.preventDefault();
  search = null; // Enter searches again
  reload();
});
filters.elements.text.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  list.querySelector(".thread")?.focus();
});
