// Jobs that repeat while the page is in sight and not paused.

// A slow job rests this many times as long as it took, which spares a busy server.
const REST_FACTOR = 3;
// The longest rest, so that the page soon notices a server that is back.
const REST_MS_MAX = 10_000;

const polls = [];

export let paused = false;

export function togglePause() {
  paused = !paused;
  for (const poll of polls) {
    // Abandon a request that is under way, as its answer would move rows after the pause. If the reader had
    // asked for it, make it again.
    if (paused && !poll.asked) poll.stop();
    else poll.now();
  }
}

document.addEventListener("visibilitychange", () => {
  if (!paused && !document.hidden) for (const poll of polls) poll.now();
});

export class Poll {
  /** Whether a run that `now` began is under way. */
  asked = false;
  #controller = null;
  #timer = null;

  /** `job(signal)` must change nothing once its signal is aborted. `restMs()` is the least rest after a run. */
  constructor(job, restMs) {
    Object.assign(this, { job, restMs });
    polls.push(this);
  }

  /** Abandon any run and begin another, even while paused. So a slow answer never overwrites a newer one. */
  now() {
    return this.#run(true);
  }

  stop() {
    this.#controller?.abort();
    clearTimeout(this.#timer);
  }

  async #run(asked) {
    this.stop();
    this.asked = asked;
    this.#controller = new AbortController();
    const [{ signal }, start] = [this.#controller, performance.now()];
    await this.job(signal).catch((error) => signal.aborted || reportError(error));
    if (signal.aborted) return;
    this.asked = false;
    const rest = Math.min(Math.max(this.restMs(), REST_FACTOR * (performance.now() - start)), REST_MS_MAX);
    if (!paused && !document.hidden) this.#timer = setTimeout(() => this.#run(false), rest);
  }
}
