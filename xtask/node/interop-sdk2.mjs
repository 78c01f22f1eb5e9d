// The interop client on @modelcontextprotocol/client 2.x, in either era.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { answerWith, capabilities, job, runSteps } from "./interop-job.mjs";

const client = new Client(
  { name: "interop-typescript-2", version: "1" },
  { capabilities, versionNegotiation: { mode: job.era === "legacy" ? "legacy" : "auto" } },
);
client.setRequestHandler("elicitation/create", answerWith(job.elicitation_answer));
client.setRequestHandler("sampling/createMessage", answerWith(job.sampling_answer));

await client.connect(
  job.server.url
    ? new StreamableHTTPClientTransport(new URL(job.server.url))
    : new StdioClientTransport(job.server),
);
await runSteps(client, client.getNegotiatedProtocolVersion(), (params, options) =>
  client.callTool(params, options),
);
