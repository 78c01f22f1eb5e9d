// JSON whose numbers keep their digits, in browsers that have `JSON.rawJSON`. An id of 19 digits
// would otherwise be sent or shown rounded.

const { rawJSON, isRawJSON } =
  /** @type {{rawJSON?: (text: string) => object, isRawJSON?: (value: unknown) => boolean}} */ (
    /** @type {unknown} */ (JSON)
  );

/**
 * @param {string} text
 * @returns {any}
 */
export function parseExactly(text) {
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const keepDigits = (_, value, context) =>
    typeof value === "number" && rawJSON && context?.source && context.source !== String(value)
      ? rawJSON(context.source)
      : value;
  return JSON.parse(text, keepDigits);
}

/** @param {unknown} value */
export function isNumber(value) {
  return typeof value === "number" || isRawJSON?.(value) === true;
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isNumber(value);
}

/** @param {unknown} value */
export function pretty(value) {
  return JSON.stringify(value, null, 2) ?? "";
}

/**
 * A server may put anything where text belongs.
 * @param {unknown} value
 * @returns {string}
 */
export function asText(value) {
  return typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);
}
