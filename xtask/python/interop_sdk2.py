"""The interop client on the Python SDK 2.x, in either era."""

import asyncio

from mcp import Client, StdioServerParameters

from interop_job import Job


async def main() -> None:
    job = Job()
    async with Client(
        job.server.get("url") or StdioServerParameters(**job.server),
        mode="legacy" if job.era == "legacy" else "auto",
        elicitation_callback=job.elicit,
        sampling_callback=job.sample,
    ) as client:
        await job.run(client, client.protocol_version)


asyncio.run(main())
