/**
 * Runs a task again and again, one at a time. A server that answers slowly is asked less often, and a hidden tab
 * asks nothing.
 * @param {() => Promise<void>} task
 * @param {number} longestPause In milliseconds.
 * @returns {() => void} Runs it now, or as soon as the present run ends.
 */
export function poll(task, longestPause) {
  let timer = 0;
  /** @type {"idle" | "running" | "due again"} */
  let state = "idle";
  async function run() {
    clearTimeout(timer);
    if (state !== "idle") {
      state = "due again";
      return;
    }
    state = "running";
    const started = performance.now();
    try {
      await task();
    } finally {
      const again = state !== "running";
      const pause = Math.min(Math.max(1000, 10 * (performance.now() - started)), longestPause);
      state = "idle";
      if (again || !document.hidden) timer = setTimeout(run, again ? 0 : pause);
    }
  }
  document.addEventListener("visibilitychange", run);
  addEventListener("refresh", run);
  run();
  return run;
}
