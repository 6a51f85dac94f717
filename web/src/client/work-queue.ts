// Work done one piece after another, so that no message overtakes one that it depends on.

/** Enough to keep the browser's cryptography threads busy, and few enough that frames are drawn between. */
const MAX_TOGETHER = 32;

export class WorkQueue {
  #last: Promise<unknown> = Promise.resolve();
  #shared?: { after: Promise<unknown>; size: number };

  /** Runs `work` after all that was given before, and before all that is given later. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    this.#shared = undefined;
    const done = this.#last.then(work);
    this.#last = done.catch(() => {});
    return done;
  }

  /** The same, but that neighbours given in this way may run at once. */
  together<T>(work: () => Promise<T>): Promise<T> {
    if (!this.#shared || this.#shared.size >= MAX_TOGETHER) this.#shared = { after: this.#last, size: 0 };
    this.#shared.size++;
    const [before, done] = [this.#last, this.#shared.after.then(work)];
    this.#last = done.catch(() => {}).then(() => before);
    return done;
  }
}
