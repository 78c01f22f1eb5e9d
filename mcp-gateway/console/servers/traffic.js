// Calls and latency over the last five minutes, for one server or for all.

import { stats } from "../feeds.js";
import { bars, chart, lines } from "../ui/chart.js";
import { h, patch } from "../ui/dom.js";
import { count, duration, NONE, number } from "../ui/format.js";
import { pending } from "../ui/parts.js";

/**
 * @import { Stats, Traffic } from "../api.js"
 * @typedef {{at: number, calls: number, errors: number, p50?: number, p95?: number}} Slot
 */

const SPAN_SECONDS = 300;

/**
 * One slot for each interval, oldest first. Percentiles cannot be added up, so of several servers
 * a slot has the highest.
 * @param {Stats} all
 * @param {Iterable<Traffic>} servers
 * @returns {Slot[]}
 */
export function slotsOf({ now, interval_seconds }, servers) {
  const [end, width] = [Date.parse(now), interval_seconds * 1000];
  const length = Math.ceil(SPAN_SECONDS / interval_seconds);
  /** @type {Slot[]} */
  const slots = Array.from({ length }, (_, at) => ({
    at: end - (end % width) - (length - 1 - at) * width,
    calls: 0,
    errors: 0,
  }));
  for (const { points } of servers) {
    for (const point of points) {
      const slot =
        slots[length - 1 - Math.max(0, Math.floor((end - Date.parse(point.at)) / width))];
      if (slot) {
        slot.calls += point.calls;
        slot.errors += point.errors;
        slot.p50 = Math.max(slot.p50 ?? 0, point.p50_ms);
        slot.p95 = Math.max(slot.p95 ?? 0, point.p95_ms);
      }
    }
  }
  return slots;
}

/**
 * @param {AbortSignal} signal
 * @param {string} [server] All, without one.
 */
export function trafficCharts(signal, server) {
  const element = h("div.charts");
  /** @type {number | undefined} */
  let cursor;
  const onCursor = (/** @type {number | undefined} */ at) => {
    if (at !== cursor) {
      cursor = at;
      draw();
    }
  };
  const draw = () => {
    if (!stats.value) {
      return patch(element, h("div.card", {}, pending(stats.error, "the charts")));
    }
    const shown = [...stats.value.servers].filter(([name]) => name === (server ?? name));
    const slots = slotsOf(stats.value, new Map(shown).values());
    const common = { times: slots.map(({ at }) => at), cursor, onCursor };
    const pointed = cursor === undefined ? undefined : slots[cursor];
    const latency = server === undefined ? "Latency of the slowest server" : "Latency";
    patch(
      element,
      chart({ ...common, ...callsChart(slots, pointed), title: "Calls" }),
      chart({ ...common, ...latencyChart(slots, pointed), title: latency }),
    );
  };
  stats.watch(signal, draw);
  return element;
}

/**
 * @param {Slot[]} slots
 * @param {Slot} [pointed]
 */
function callsChart(slots, pointed) {
  const [calls, errors] = [slots.map((slot) => slot.calls), slots.map((slot) => slot.errors)];
  const sum = (/** @type {number[]} */ values) => values.reduce((a, b) => a + b, 0);
  return {
    moment: "in 5 minutes",
    format: number,
    mark: bars,
    series: [
      { tone: "main", values: calls, reading: count(pointed?.calls ?? sum(calls), "call") },
      { tone: "bad", values: errors, reading: count(pointed?.errors ?? sum(errors), "error") },
    ],
  };
}

/**
 * @param {Slot[]} slots
 * @param {Slot} [pointed]
 */
function latencyChart(slots, pointed) {
  const slot = pointed ?? slots.findLast(({ calls }) => calls > 0);
  const series = (/** @type {"p50" | "p95"} */ key, /** @type {string} */ tone) => ({
    tone,
    values: slots.map((each) => each[key]),
    reading: `${key} ${slot ? duration(slot[key]) : NONE}`,
  });
  const both = [series("p50", "main"), series("p95", "second")];
  return { moment: "latest", format: duration, mark: lines, series: both };
}
