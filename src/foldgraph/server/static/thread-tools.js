// What can be done with a thread as a whole, and changes nothing: exporting it.

import { request, threadPath } from "./api.js";
import { byId, h } from "./dom.js";
import { openDialog } from "./forms.js";

let view = null;

export function showThreadTools(newView) {
  view = newView;
  byId("export").hidden = !view.steps.length;
}

/** A link cannot carry the credentials, so the file is fetched and then handed over. */
async function download() {
  const { id } = view.thread;
  try {
    const response = await request(`${threadPath(id)}/export`);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: `${id}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    const actions = { Close: () => {} };
    openDialog({
      title: "The thread was not exported",
      intro: error.message,
      actions,
      cancellable: false,
    });
  }
}

byId("export").addEventListener("click", download);
