// Keeping up with one thread: polling sees any client's changes, and a run's stream makes it prompt.

import { events, get, path, threadPath } from "./api.js";
import { nodeId } from "./format.js";
import { LiveRun } from "./live-run.js";

const IDLE_PAUSE = 1500;
const BUSY_PAUSE = 400;
const LONGEST_REST = 3000;

let current = null;

/** The watch of the selected thread. Only one thread is watched at a time. */
export function watch(id, onChange) {
  if ((current?.id ?? null) !== id) {
    current?.close();
    current = id === null ? null : new ThreadWatch(id, onChange);
  }
  return current;
}

/** A form may outlast the watch that it was made with, if its thread is left and chosen again. */
export const newestOf = (thread) => (current?.id === thread.id && current.data ? current : thread);

class ThreadWatch {
  /** The server's overview of the thread, with `byId` added; null until it has come. */
  data = null;
  error = null;
  /** What the stream of its newest run has told. */
  live = new LiveRun();
  #streamed = null;
  #stop = new AbortController();
  #wanted = null;
  #wake = () => {};

  constructor(id, onChange) {
    this.id = id;
    this.onChange = onChange;
    this.#poll();
  }

  close() {
    this.#stop.abort();
    this.#wake();
  }

  /** Resolves once the thread has been read again. */
  refresh() {
    if (this.#stop.signal.aborted) return Promise.resolve();
    this.#wanted ??= Promise.withResolvers();
    this.#wake();
    return this.#wanted.promise;
  }

  /** The ids of the running nodes. The stored tasks stand in for those that are not streamed. */
  get running() {
    if (this.data?.status !== "running" || !this.data.run?.began) return [];
    const { started, finished } = this.live;
    const stored = this.data.tasks.filter(
      (task) => task.state !== "waiting" && !finished.has(task.id),
    );
    return [...stored.map((task) => nodeId(task, task.node)), ...started.values()];
  }

  async #poll() {
    while (!this.#stop.signal.aborted) {
      const [began, wanted] = [performance.now(), this.#wanted];
      this.#wanted = null;
      if (!document.hidden || !this.data || wanted) await this.#load();
      wanted?.resolve();
      // However fast the events come, the server spends most of its time on the run.
      const isBusy = this.data?.status === "running";
      const rest = isBusy ? 3 * (performance.now() - began) : 0;
      await new Promise((done) => setTimeout(done, Math.min(rest, LONGEST_REST)));
      if (this.#wanted) continue;
      await new Promise((done) => {
        this.#wake = done;
        setTimeout(done, isBusy || this.data?.lingers ? BUSY_PAUSE : IDLE_PAUSE);
      });
    }
    this.#wanted?.resolve();
  }

  async #load() {
    try {
      const data = await get(threadPath(this.id), { version: this.data?.version });
      if (!data && !this.error) return;
      if (data) this.data = { ...data, byId: new Map(data.steps.map((step) => [step.id, step])) };
      this.error = null;
    } catch (error) {
      this.error = error;
      if (error.status === 404) this.data = null;
    }
    if (this.#stop.signal.aborted) return;
    const run = this.data?.run;
    if (run && !run.finished && run.id !== this.#streamed && !this.error) this.#stream(run.id);
    this.onChange();
  }

  async #stream(run) {
    this.#streamed = run;
    const live = (this.live = new LiveRun());
    const url = path`threads/${this.id}/runs/${run}/stream?stream_mode=tasks-brief,messages-tuple`;
    let frame = 0;
    try {
      for await (const { name, data } of events(url, this.#stop.signal)) {
        const [mode, ...namespace] = name.split("|");
        live.hear(mode, namespace, data);
        frame ||= requestAnimationFrame(() => ((frame = 0), this.onChange()));
        if (mode === "tasks") this.refresh();
      }
    } catch {
      this.#streamed = null; // polling reports the trouble, and joins again when it is over
    }
    live.started.clear();
    this.refresh();
  }
}
