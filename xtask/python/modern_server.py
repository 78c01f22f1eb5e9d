"""An upstream of both eras on the Python SDK 2.x, served over HTTP on a loopback port."""

import asyncio
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve, Sample
from mcp.types import CreateMessageResult, SamplingMessage, TextContent
from pydantic import BaseModel

from loopback import serve

server = MCPServer("modern")


class Person(BaseModel):
    name: str


def ask_user() -> Elicit[Person]:
    return Elicit("Who is there?", Person)


def ask_model(prompt: str) -> Sample:
    content = TextContent(type="text", text=prompt)
    return Sample([SamplingMessage(role="user", content=content)], max_tokens=20)


@server.tool()
def revision(context: Context) -> str:
    """Tells which protocol revision this call arrived in."""
    return str(context.request_context.protocol_version)


@server.tool()
async def count(steps: int, context: Context) -> str:
    """Reports progress once for each step."""
    for step in range(1, steps + 1):
        await asyncio.sleep(0.1)
        await context.report_progress(step, steps)
    return f"Counted to {steps}."


@server.tool()
def greet(person: Annotated[Person, Resolve(ask_user)]) -> str:
    """Asks the user's name."""
    return f"Welcome, {person.name}."


@server.tool()
def consult(prompt: str, reply: Annotated[CreateMessageResult, Resolve(ask_model)]) -> str:
    """Puts a prompt to the client's model."""
    return f"{prompt} {reply.content.text}"


@server.resource("modern://notes/{topic}")
def note(topic: str) -> str:
    """A note on any topic."""
    return f"A note on {topic}."


@server.prompt()
def review(subject: str) -> str:
    """Asks for a review."""
    return f"Review {subject}."


serve(server.streamable_http_app())
