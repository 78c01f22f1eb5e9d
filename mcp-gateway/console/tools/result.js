// What a call came to. No URL in it is fetched or made a link.

import { asText, isObject, parseExactly, pretty } from "../json.js";
import { hrefOf } from "../route.js";
import { codeBlock, foldedCode } from "../ui/code.js";
import { h } from "../ui/dom.js";
import { duration } from "../ui/format.js";
import { badge, notice } from "../ui/parts.js";

/** @import { Members } from "../forms/modes.js" */

/** SVG is a document, not a picture, and is shown as data. */
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_BLOCKS = 50;
const MAX_INDENTED_CHARS = 100_000;

/**
 * @param {{result?: Members, error?: Members}} reply
 * @param {number} ms
 */
export function outcomeView({ result, error }, ms) {
  const verdict = error
    ? badge(`Error ${asText(error.code)}`, "bad")
    : result?.isError === true
      ? badge("Tool error", "bad")
      : badge("OK", "good");
  const time = h("span.muted", {}, duration(ms));
  return h(
    "div.stack",
    {},
    h("div.row", {}, h("h3", {}, "Result"), verdict, time),
    result ? contentOf(result) : notice("bad", "The call failed", asText(error?.message)),
    foldedCode("Raw reply", pretty(result ?? error)),
  );
}

/**
 * @param {Members} result
 * @returns {import("../ui/dom.js").Leaf[]}
 */
export function contentOf({ content, structuredContent: data }) {
  if (typeof data?.task_id === "string" && data.task_name && data.status === "submitted") {
    const link = h("a", { href: hrefOf("tasks", data.task_id) }, "Watch the task");
    return [notice("info", "The call goes on in the background.", null, link)];
  }
  const blocks = Array.isArray(content) ? content : [];
  if (blocks.length === 0) {
    return [
      data == null ? h("p.muted", {}, "It has no content.") : codeBlock("data", pretty(data)),
    ];
  }
  const rest = blocks.length > MAX_BLOCKS && h("p.muted", {}, "The raw reply has more.");
  return [...blocks.slice(0, MAX_BLOCKS).map(blockView), rest];
}

/** @param {unknown} block */
function blockView(block) {
  const { type, text, mimeType, data } = isObject(block) ? block : {};
  if (type === "text") {
    return codeBlock("text", indented(asText(text)));
  }
  if (type === "image" && PICTURES.includes(mimeType) && !/[^\w+/=]/.test(asText(data))) {
    const src = `data:${mimeType};base64,${asText(data)}`;
    return h("img.picture", { src, alt: "An image from the tool" });
  }
  return codeBlock("content", pretty(block));
}

/** @param {string} text Many tools answer with JSON on one line. */
function indented(text) {
  try {
    return text.length < MAX_INDENTED_CHARS && /^[[{].*$/.test(text)
      ? pretty(parseExactly(text))
      : text;
  } catch {
    return text;
  }
}
