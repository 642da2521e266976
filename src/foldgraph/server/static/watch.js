// Keeping up with one thread: polling sees any client's changes, and a run's stream makes it prompt.

import { events, get, path } from "./api.js";

const IDLE_PAUSE = 1500;
const BUSY_PAUSE = 400;
const LONGEST_REST = 3000;

export class ThreadWatch {
  /** The server's overview of the thread, with `byId` added; null until it has come. */
  data = null;
  error = null;
  #tasks = new Map();
  #streamed = null;
  #stop = new AbortController();
  #isStale = false;
  #wake = () => {};

  constructor(id, onChange) {
    this.id = id;
    this.onChange = onChange;
    this.#poll();
  }

  close() {
    this.#stop.abort();
  }

  refresh() {
    this.#isStale = true;
    this.#wake();
  }

  /** The ids of the running nodes. A run that streams no tasks is judged by its checkpoints. */
  get running() {
    if (this.data?.status !== "busy") return [];
    return this.#tasks.size ? [...this.#tasks.values()] : this.data.tasks.map((task) => task.node);
  }

  async #poll() {
    while (!this.#stop.signal.aborted) {
      const began = performance.now();
      this.#isStale = false;
      if (!document.hidden || !this.data) await this.#load();
      // However fast the events come, the server spends most of its time on the run.
      const rest = this.data?.status === "busy" ? 3 * (performance.now() - began) : 0;
      await new Promise((done) => setTimeout(done, Math.min(rest, LONGEST_REST)));
      if (this.#isStale) continue;
      await new Promise((done) => {
        this.#wake = done;
        setTimeout(done, this.data?.status === "busy" ? BUSY_PAUSE : IDLE_PAUSE);
      });
    }
  }

  async #load() {
    try {
      const data = await get(path`inspector/threads/${this.id}`, { version: this.data?.version });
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
    const tasks = (this.#tasks = new Map());
    const url = path`threads/${this.id}/runs/${run}/stream?stream_mode=tasks`;
    let frame = 0;
    try {
      for await (const { name, data } of events(url, this.#stop.signal)) {
        const [mode, ...namespace] = name.split("|");
        if (mode === "metadata") tasks.clear(); // a new attempt
        if (mode !== "tasks") continue;
        const around = namespace.filter((part, at) => !(at && /^\d+$/.test(part)));
        if ("result" in data) tasks.delete(data.id);
        else tasks.set(data.id, [...around.map((part) => part.split(":")[0]), data.name].join(":"));
        cancelAnimationFrame(frame);
        frame = requestAnimationFrame(this.onChange);
        this.refresh();
      }
    } catch {
      this.#streamed = null; // polling reports the trouble, and joins again when it is over
    }
    tasks.clear();
    this.refresh();
  }
}
