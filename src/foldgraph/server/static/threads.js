// The list of a graph's threads, the most recently changed first.

import { post } from "./api.js";
import { byId, failure, fill, h, notice } from "./dom.js";
import { shortId, when } from "./format.js";
import { link, ofThread, selection } from "./selection.js";

const [PAGE, MOST] = [50, 1000];
export const STATUS_WORDS = {
  idle: "idle",
  busy: "running",
  interrupted: "paused",
  error: "failed",
};

let found = null;
let limit = PAGE;
let drawn = "";
let newestRequest = 0;

/** Read the threads that have this metadata. Throws if the server does not answer. */
export async function loadThreads(metadata) {
  const request = ++newestRequest;
  const select = ["thread_id", "status", "updated_at", "metadata"];
  try {
    const threads = await post("threads/search", {
      metadata,
      limit,
      select,
      sort_by: "updated_at",
    });
    if (request === newestRequest) found = { threads, metadata };
  } catch (error) {
    if (!found)
      fill(
        byId("threads"),
        failure(error, () => location.reload()),
      );
    throw error;
  }
  showThreads();
}

export function showThreads() {
  const signature = JSON.stringify([found, link(ofThread(null)), selection().thread]);
  if (!found || signature === drawn) return;
  drawn = signature;
  const { threads, metadata } = found;
  function more() {
    limit = Math.min(MOST, limit * 2);
    loadThreads(metadata).catch(() => {}); // the next poll reports it
  }
  fill(
    byId("threads"),
    threads.length
      ? threads.map(drawThread)
      : notice("No threads yet", "Any client's runs show up here."),
    threads.length === limit &&
      limit < MOST &&
      h("button", { class: "more", "data-id": "more", onclick: more }, "Show older"),
  );
}

function drawThread({ thread_id: id, status, updated_at: updated, metadata: { title } }) {
  const hasTitle = typeof title === "string" && title !== "";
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
    h("span", { class: "title" }, hasTitle ? title : shortId(id)),
    h("span", { class: "about" }, `${STATUS_WORDS[status]} · ${when(updated)}`),
  );
}
