const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {number} n */
export const number = (n) => grouped.format(n);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${number(n)} ${n === 1 ? noun : noun.replace(/y$/, "ie") + "s"}`;

/** @param {number} seconds */
export function span(seconds) {
  const s = Math.max(0, Math.round(seconds));
  if (s < 120) return `${s}s`;
  if (s < 7200) return `${Math.floor(s / 60)}m`;
  return s < 172800 ? `${Math.floor(s / 3600)}h` : `${Math.floor(s / 86400)}d`;
}

/** Counts from the server's clock, since the browser's may differ. @param {string} time @param {Status} status */
export const since = (time, status) => span((Date.parse(status.now) - Date.parse(time)) / 1000);

/** @param {number} seconds */
export const latency = (seconds) => (seconds < 1 ? `${number(seconds < 0.01 ? seconds * 1000 : Math.round(seconds * 1000))} ms` : `${number(seconds)} s`);

/** @param {string} time */
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {Key} key */
export const keyText = (key) => `${key.app}/${key.id}`;

/** Two figures, but a rare call is never shown as none. @param {number} perSecond */
export const rate = (perSecond) => (perSecond > 0 && perSecond < 0.1 ? "<0.1/s" : `${number(perSecond < 10 ? perSecond : Math.round(perSecond))}/s`);

/** Never rounds to none or to all. @param {number} share From 0 to 1. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share > 0.999 && share < 1 ? ">99.9%" : `${number(100 * share)}%`;
}
