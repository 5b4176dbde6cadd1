// Arranges a graph of calls in columns, with callers to the left of what they call. It goes by names and links alone,
// so the picture holds still while the figures change.

/** @param {number[]} values */
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Names in an order in which every call goes forward, except one in each cycle. @param {Calls[]} edges */
function callersFirst(edges) {
  const called = new Set(edges.map((edge) => edge.service));
  const callers = [...new Set(edges.map((edge) => edge.caller ?? ""))].sort();
  const seen = new Set();
  /** @type {string[]} */
  const finished = [];
  /** @param {string} name */
  function visit(name) {
    if (seen.has(name)) return;
    seen.add(name);
    edges.filter((edge) => edge.caller === name).map((edge) => edge.service).sort().forEach(visit);
    finished.push(name);
  }
  [...callers.filter((name) => !called.has(name)), ...callers].forEach(visit);
  return finished.reverse();
}

/**
 * A link that skips a column gets a slot with no name there, so that it passes between the services.
 * @param {Calls[]} edges None leads from a service to itself.
 * @returns {Layout}
 */
export function layered(edges) {
  const order = callersFirst(edges);
  const spans = edges.map((calls) => {
    const [from, to] = [order.indexOf(calls.caller ?? ""), order.indexOf(calls.service)];
    return { calls, left: Math.min(from, to), right: Math.max(from, to), backward: from > to };
  }).sort((a, b) => a.left - b.left || a.right - b.right || Number(a.backward) - Number(b.backward));
  const depths = order.map(() => 0);
  for (const { left, right } of spans) depths[right] = Math.max(depths[right], depths[left] + 1);
  // A service that nothing calls moves up to the nearest that it calls.
  order.forEach((_, i) => {
    if (depths[i] === 0) depths[i] = Math.min(...spans.filter(({ left }) => left === i).map(({ right }) => depths[right])) - 1;
  });

  /** @type {Slot[][]} */
  const columns = [];
  /** @param {number} depth @param {Slot} slot */
  const place = (depth, slot) => {
    (columns[depth] ??= []).push(slot);
    return slot;
  };
  const services = order.map((name, i) => place(depths[i], { name }));
  const links = spans.map(({ calls, left, right, backward }) => {
    const passes = Array.from({ length: depths[right] - depths[left] - 1 }, (_, i) => place(depths[left] + 1 + i, {}));
    return { calls, backward, through: [services[left], ...passes, services[right]] };
  });
  untangle(columns, links);
  return { columns, links };
}

/** Sorts each column by where its slots' neighbours are, so that few links cross. @param {Slot[][]} columns @param {Link[]} links */
function untangle(columns, links) {
  for (const side of [-1, 1, -1, 1, -1]) {
    for (const column of side < 0 ? columns : columns.toReversed()) {
      const heights = new Map(columns.flatMap((slots) => slots.map((slot, i) => [slot, (i + 0.5) / slots.length])));
      const pulls = new Map(column.map((slot) => {
        const neighbours = links.flatMap(({ through }) => (through.includes(slot) && through[through.indexOf(slot) + side]) || []);
        return [slot, mean((neighbours.length ? neighbours : [slot]).map((other) => heights.get(other) ?? 0))];
      }));
      column.sort((a, b) => (pulls.get(a) ?? 0) - (pulls.get(b) ?? 0));
    }
  }
}

/**
 * One service between its callers and what it calls. A neighbour shows the figures of its link.
 * @param {string} name @param {Calls[]} inbound @param {Calls[]} outbound
 * @returns {Layout}
 */
export function around(name, inbound, outbound) {
  const centre = { name };
  const callers = inbound.map((calls) => ({ name: calls.caller, calls }));
  const called = outbound.map((calls) => ({ name: calls.service, calls }));
  return {
    columns: [callers, [centre], called],
    links: [
      ...callers.map((slot) => ({ calls: slot.calls, backward: false, through: [slot, centre] })),
      ...called.map((slot) => ({ calls: slot.calls, backward: false, through: [centre, slot] })),
    ],
  };
}
