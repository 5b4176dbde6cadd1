import { h } from "./dom.js";
import { clock, latency, number, span } from "./format.js";

// A young server's few samples fill more of the chart than they would of ten minutes.
const fewestSlots = 12;

/** @param {Samples} history */
export function charts(history) {
  const { samples } = history;
  const evicted = samples.reduce((sum, s) => sum + s.evictions, 0);
  const acknowledged = samples.findLast((s) => s.ackSecondsP50);
  return h("div.charts", { key: "charts" },
    chart(history, {
      title: "Heartbeats", figure: samples.length ? number(samples[samples.length - 1].heartbeatsPerSecond) : "–", unit: "a second",
      series: [{ tone: "info", of: (s) => s.heartbeatsPerSecond }], format: (n) => `${number(n)}/s`, floor: 1, line: true,
    }),
    chart(history, {
      title: "Evictions", figure: number(evicted), unit: evicted === 1 ? "lease ran out" : "leases ran out",
      series: [{ tone: "warn", of: (s) => s.evictions }], format: number, floor: 4,
    }),
    chart(history, {
      title: "Change to acknowledgement", figure: acknowledged ? latency(acknowledged.ackSecondsP50 ?? 0) : "–",
      unit: acknowledged ? `median · p99 ${latency(acknowledged.ackSecondsP99 ?? 0)}` : "no endpoints pushed",
      series: [{ tone: "good faint", label: "p99", of: (s) => s.ackSecondsP99 ?? 0 }, { tone: "good", label: "median", of: (s) => s.ackSecondsP50 ?? 0 }],
      format: latency, floor: 0.001,
    }));
}

/** The round number at or above a value. @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => unit * step >= value) ?? 10);
}

/**
 * @param {Samples} history
 * @param {{title: string, figure: string, unit: string, floor: number, line?: boolean, format: (n: number) => string,
 *   series: {tone: string, label?: string, of: (sample: Sample) => number}[]}} spec
 */
function chart({ samples, intervalSeconds }, { title, figure, unit, series, format, floor, line }) {
  const slots = Math.max(samples.length, fewestSlots);
  const top = roundUp(Math.max(floor, ...samples.map(series[0].of)));
  const x = (/** @type {number} */ i) => slots - samples.length + i;
  const y = (/** @type {number} */ value) => (100 - (100 * value) / top).toFixed(1);
  const shapes = samples.length > 0 && series.map(({ tone, of }) => {
    if (!line) return h("path.bars", { class: tone, d: samples.map((s, i) => `M${x(i) + 0.15} 100V${y(of(s))}h0.7V100z`).join("") });
    const points = `M${x(0)} ${y(of(samples[0]))}${samples.map((s, i) => `L${x(i) + 0.5} ${y(of(s))}`).join("")}H${slots}`;
    return [h("path.area", { class: tone, d: `${points}V100H${x(0)}z` }), h("path.line", { class: tone, d: points })];
  });
  const window = span(slots * intervalSeconds);
  return h("section.card.chart", { "aria-label": title },
    h("h2", {}, title),
    h("p", {}, h("strong", {}, figure), " ", h("span.note", {}, unit)),
    h("div.axis", {}, h("span"), h("span", {}, format(top))),
    h("svg", { viewBox: `0 0 ${slots} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title} in the last ${window}` },
      shapes,
      samples.map((s, i) => h("rect", { key: s.at, x: x(i), width: 1, height: 100 },
        h("title", {}, [clock(s.at), ...series.map(({ label = "", of }) => `${label} ${format(of(s))}`)].join("  "))))),
    h("div.axis", {}, h("span", {}, `${window} ago`), h("span", {}, "now")));
}
