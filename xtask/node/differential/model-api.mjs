// A stand-in for the Messages API. Its model makes the given tool calls, one in each turn.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** @import { IncomingMessage, ServerResponse } from "node:http" */

export class ModelApi {
  /** @type {object[]} The tools that the model was last offered. */
  tools = [];
  /** @type {object[]} The `tool_result` block of each call so far. */
  results = [];
  /** @type {string[]} Whatever the client wanted from another host, with this as its proxy. */
  outsideRequests = [];

  #calls;
  #server = createServer((request, response) => {
    this.#answer(request, response).catch((error) => response.writeHead(400).end(String(error)));
  });

  /** @param {{name: string, input: object}[]} calls */
  constructor(calls) {
    this.#calls = calls;
    this.#server.on("connect", (request, socket) => {
      this.outsideRequests.push(request.url);
      socket.destroy();
    });
  }

  /** @returns {Promise<string>} Its URL. */
  async listen() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.#server.address().port}`;
  }

  close() {
    this.#server.close();
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  async #answer(request, response) {
    if (!request.url.startsWith("/")) {
      this.outsideRequests.push(request.url);
    }
    if (request.url.split("?")[0] !== "/v1/messages") {
      response.writeHead(404).end();
      return;
    }
    const { model, messages, tools = [] } = await json(request);
    this.tools = tools;
    this.results = messages
      .flatMap((message) => message.content)
      .filter((block) => block.type === "tool_result");
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of turn(model, this.results.length, this.#calls[this.results.length])) {
      response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  }
}

/**
 * @param {string} model
 * @param {number} number
 * @param {{name: string, input: object}} [call] With none, the conversation ends.
 * @returns {{type: string}[]} The events of one streamed message.
 */
function turn(model, number, call) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: `msg_${number}`, type: "message", role: "assistant", model, usage };
  const block = call
    ? { type: "tool_use", id: `toolu_${number}`, name: call.name, input: {} }
    : { type: "text", text: "" };
  const delta = call
    ? { type: "input_json_delta", partial_json: JSON.stringify(call.input) }
    : { type: "text_delta", text: "Done." };
  return [
    { type: "message_start", message: { ...message, content: [] } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}
