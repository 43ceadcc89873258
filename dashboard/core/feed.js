// Data that keeps itself fresh while it is on screen.

/** @type {Set<{refresh(): Promise<void>, stop(): void}>} */
const running = new Set();

/** @template Value */
export class Feed {
  /** @type {Value | undefined} The last that was loaded. It outlasts an error. */
  value;
  /** @type {unknown} */
  error;
  /** @type {Set<() => void>} */
  #listeners = new Set();
  #load;
  #period;
  #timer = 0;
  #turn = 0;

  /**
   * @param {() => Promise<Value>} load
   * @param {number} period In milliseconds.
   */
  constructor(load, period) {
    this.#load = load;
    this.#period = period;
  }

  /**
   * Calls `listener` now, and after each load until `signal` is aborted.
   * @param {() => void} listener
   * @param {AbortSignal} [signal]
   */
  listen(listener, signal) {
    this.#listeners.add(listener);
    signal?.addEventListener("abort", () => this.#listeners.delete(listener));
    listener();
  }

  async refresh() {
    this.stop();
    running.add(this);
    if (document.hidden && this.value !== undefined) return;
    const turn = this.#turn;
    const began = performance.now();
    const outcome = await this.#load().then(
      (value) => ({ value, error: undefined }),
      (error) => ({ value: this.value, error }),
    );
    if (turn !== this.#turn) return;
    Object.assign(this, outcome);
    // The admin port answers one request at a time, so a slow question is asked less often.
    const pause = Math.max(this.#period, 3 * (performance.now() - began));
    this.#timer = setTimeout(() => this.refresh(), Math.min(pause, 30 * this.#period));
    for (const listener of this.#listeners) listener();
  }

  stop() {
    this.#turn++;
    clearTimeout(this.#timer);
    running.delete(this);
  }
}

let page = new AbortController();

/** It is aborted when the page on screen is left. */
export const pageSignal = () => page.signal;

export function leavePage() {
  page.abort();
  page = new AbortController();
}

/**
 * A feed that runs until the page on screen is left.
 * @template Value
 * @param {() => Promise<Value>} load
 */
export function pageFeed(load, period = 5000) {
  const feed = new Feed(load, period);
  page.signal.addEventListener("abort", () => feed.stop());
  feed.refresh();
  return feed;
}

export const refreshAll = () => Promise.all([...running].map((feed) => feed.refresh()));

document.addEventListener("visibilitychange", refreshAll);
