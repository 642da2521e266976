// The served graphs, kept up to date: a server may be restarted with other code at any time.

import { get, path, post } from "./api.js";

/** `{id, assistant}` for each graph. `known` is its description, once that has come. */
export let graphs = null;

/** Read the list again. Resolves to whether it has changed. */
export async function loadGraphs() {
  const search = { limit: 1000, sort_by: "name", sort_order: "asc" };
  const assistants = await post("assistants/search", search);
  // A graph's own assistant stands for it. With `auth`, a user may be shown only stored ones.
  const found = [...Map.groupBy(assistants, (each) => each.graph_id)].map(([id, all]) => {
    const own = all.find((each) => each.metadata.created_by === "system") ?? all[0];
    const same = graphs?.find((each) => each.assistant === own.assistant_id);
    return same ?? { id, assistant: own.assistant_id };
  });
  const isSame = found.length === graphs?.length && found.every((each, at) => each === graphs[at]);
  graphs = found;
  return !isSame;
}

/** Read a graph's shape, report and schemas. Resolves to whether they have changed. */
export async function describe(graph) {
  const url = path`inspector/graphs/${graph.assistant}`;
  const found = await get(url, { version: graph.known?.version }).catch((error) => {
    if (graph.known) return null;
    return { version: error.message, shape_error: error.message, report_error: error.message };
  });
  if (found) graph.known = found;
  return Boolean(found);
}
