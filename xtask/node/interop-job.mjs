// What the two TypeScript SDK clients share. `xtask/src/interop/job.rs` describes the job and the
// transcript.

import { readFileSync } from "node:fs";

export const job = JSON.parse(readFileSync(process.argv[2], "utf8"));
export const capabilities = { elicitation: { form: {} }, sampling: {} };

let seen = { progress: [], asked: [] };

/**
 * Makes a request handler that notes the question for the current step.
 * @param {object} answer
 * @returns {(request: {params: object}) => object}
 */
export function answerWith(answer) {
  return (request) => {
    seen.asked.push(request.params);
    return answer;
  };
}

/**
 * Runs every step, closes the client and prints the transcript.
 * @param {object} client A connected client of either SDK.
 * @param {string} protocolVersion The revision that it settled on.
 * @param {(params: object, options: object) => Promise<object>} callTool
 * @returns {Promise<void>}
 */
export async function runSteps(client, protocolVersion, callTool) {
  const onprogress = (update) => seen.progress.push(update.progress);
  const methods = {
    "tools/list": () => client.listTools(),
    "tools/call": (params) => callTool(params, { onprogress }),
    "resources/list": () => client.listResources(),
    "resources/read": (params) => client.readResource(params),
    "prompts/list": () => client.listPrompts(),
    "prompts/get": (params) => client.getPrompt(params),
  };
  const outcomes = [];
  for (const { method, params } of job.steps) {
    seen = { progress: [], asked: [] };
    try {
      outcomes.push({ result: await methods[method](params), ...seen });
    } catch (error) {
      outcomes.push({ error: String(error), ...seen });
    }
  }
  await client.close();
  console.log(JSON.stringify({ protocol_version: protocolVersion, outcomes }));
}
