// Bars and lines over time. A drawing is one unit wide for each value, and is stretched to fit.

import { h, svg } from "./dom.js";
import { clock } from "./format.js";

const HEIGHT = 100;

/**
 * @typedef {(number | undefined)[]} Values
 * @typedef {(values: Values, top: number, tone: string) => Element} Mark
 */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} moment What the readings are of while nothing is pointed at.
 * @property {number[]} times
 * @property {{tone: string, values: Values, reading: string}[]} series
 * @property {Mark} mark
 * @property {(value: number) => string} format
 * @property {number | undefined} cursor
 * @property {(at: number | undefined) => void} onCursor
 */

/** @param {Chart} chart The pointer and the arrow keys both read out single values. */
export function chart({ title, moment, times, series, mark, format, cursor, onCursor }) {
  const highest = Math.max(...series.flatMap(({ values }) => values.map((value) => value ?? 0)));
  const [top, last] = [roundUp(highest), times.length - 1];
  const moveTo = (/** @type {number} */ at) => onCursor(Math.max(0, Math.min(last, at)));
  const when = cursor === undefined ? moment : `at ${clock(times[cursor])}`;
  const readings = series.map(({ reading }) => reading);
  const drawing = svg(
    "svg.plot",
    {
      ...stretched(times.length),
      role: "slider",
      tabindex: 0,
      "aria-label": title,
      "aria-valuemax": last,
      "aria-valuenow": cursor ?? last,
      "aria-valuetext": `${readings.join(", ")}, ${when}`,
      onpointermove: ({ clientX, currentTarget }) => {
        const { left, width } = currentTarget.getBoundingClientRect();
        moveTo(Math.floor(((clientX - left) / width) * times.length));
      },
      onpointerleave: () => onCursor(undefined),
      onblur: () => onCursor(undefined),
      onkeydown: (/** @type {KeyboardEvent} */ { key }) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
        if (step) {
          moveTo((cursor ?? times.length) + step);
        }
      },
    },
    svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${times.length}`).join("") }),
    cursor !== undefined && svg("rect.cursor", { x: cursor, width: 1, height: HEIGHT }),
    series.map(({ values, tone }) => mark(values, top, tone)),
  );
  const legend = series.map(({ tone, reading }) =>
    h("span.reading", { "data-series": tone }, reading),
  );
  const ticks = (/** @type {string[]} */ labels) => labels.map((label) => h("span", {}, label));
  return h(
    "figure.card.chart",
    {},
    h("figcaption", {}, h("h2", {}, title), h("p", {}, legend, h("span.muted", {}, when))),
    h(
      "div.y-axis",
      { "aria-hidden": true },
      highest > 0 && ticks([format(top), format(top / 2), "0"]),
    ),
    h(
      "div.canvas",
      {},
      drawing,
      highest === 0 && h("p.muted", {}, "No calls in the last 5 minutes"),
    ),
    h("div.x-axis", { "aria-hidden": true }, ticks(["5 min ago", "now"])),
  );
}

/**
 * @param {number[]} calls
 * @param {number[]} errors
 */
export function sparkline(calls, errors) {
  const top = Math.max(...calls, 1);
  const props = { ...stretched(calls.length), "aria-hidden": true };
  return svg("svg.spark", props, bars(calls, top, "main"), bars(errors, top, "bad"));
}

/** @type {Mark} */
export function bars(values, top, tone) {
  // One call among thousands still shows.
  const bar = (/** @type {number | undefined} */ value, /** @type {number} */ at) =>
    value ? `M${at + 0.14} ${HEIGHT}V${Math.min(yOf(value, top), HEIGHT - 2)}h.72V${HEIGHT}` : "";
  return svg("path.bars", { "data-series": tone, d: values.map(bar).join("") });
}

/** @type {Mark} */
export function lines(values, top, tone) {
  const points = values.map((value, at) => value !== undefined && `${at + 0.5} ${yOf(value, top)}`);
  const line = points.map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point}` : ""));
  const isAlone = (/** @type {number} */ at) => !points[at - 1] && !points[at + 1];
  const dots = points.map((point, at) => (point && isAlone(at) ? `M${point}h0` : ""));
  const paths = [
    svg("path.line", { d: line.join("") }),
    svg("path.line.dots", { d: dots.join("") }),
  ];
  return svg("g", { "data-series": tone }, paths);
}

/** @param {number} width */
function stretched(width) {
  return { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none" };
}

/**
 * @param {number} value
 * @param {number} top
 */
function yOf(value, top) {
  return Number((HEIGHT * (1 - value / top)).toFixed(1));
}

/** @param {number} value Its half is a round number too. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  const steps = power === 1 ? [2, 4, 6, 8] : [1, 1.2, 1.6, 2, 3, 4, 6, 8];
  return power * (steps.find((step) => step * power >= value) ?? 10);
}
