// The interop client on @modelcontextprotocol/sdk 1.x, which knows only the legacy era.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { answerWith, capabilities, job, runSteps } from "./interop-job.mjs";

const client = new Client({ name: "interop-typescript-1", version: "1" }, { capabilities });
client.setRequestHandler(ElicitRequestSchema, answerWith(job.elicitation_answer));
client.setRequestHandler(CreateMessageRequestSchema, answerWith(job.sampling_answer));

const transport = job.server.url
  ? new StreamableHTTPClientTransport(new URL(job.server.url))
  : new StdioClientTransport(job.server);

// This SDK tells only its transport which revision was agreed.
let protocolVersion;
const tellTransport = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (version) => {
  protocolVersion = version;
  tellTransport?.(version);
};

await client.connect(transport);
await runSteps(client, protocolVersion, (params, options) =>
  client.callTool(params, undefined, options),
);
