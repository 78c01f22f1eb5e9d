"""The interop client on the Python SDK 1.x, which knows only the legacy era."""

import asyncio

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from interop_job import Job


async def main() -> None:
    job = Job()
    if "url" in job.server:
        transport = streamable_http_client(job.server["url"])
    else:
        transport = stdio_client(StdioServerParameters(**job.server))
    async with (
        transport as (reader, writer, *_),
        ClientSession(
            reader, writer, elicitation_callback=job.elicit, sampling_callback=job.sample
        ) as session,
    ):
        handshake = await session.initialize()
        await job.run(session, str(handshake.protocolVersion))


asyncio.run(main())
