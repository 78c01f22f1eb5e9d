"""A server of both eras on the Python SDK 2.x, over stdio.

`greet` and `consult` ask the plain way, which works only in a legacy session.
"""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import SamplingMessage, TextContent
from pydantic import BaseModel

server = MCPServer("plain")


class Person(BaseModel):
    name: str


def ask_user() -> Elicit[Person]:
    return Elicit("Who is there?", Person)


@server.tool()
async def greet(context: Context) -> str:
    """Asks the user's name."""
    answer = await context.elicit("Who is there?", Person)
    return f"Welcome, {answer.data.name}." if answer.action == "accept" else "Nobody came."


@server.tool()
async def consult(context: Context) -> str:
    """Asks the client's model."""
    content = TextContent(type="text", text="What is Earth like?")
    messages = [SamplingMessage(role="user", content=content)]
    reply = await context.session.create_message(
        messages, max_tokens=20, related_request_id=context.request_id
    )
    return reply.content.text


@server.tool()
def greet_in_either_era(person: Annotated[Person, Resolve(ask_user)]) -> str:
    """Asks the user's name, and leaves it to the SDK how."""
    return f"Welcome, {person.name}."


@server.tool()
def letters(word: str) -> list[str]:
    """Spells a word."""
    if not word:
        raise ToolError("There is nothing to spell.")
    return list(word)


@server.resource("plain://notes/{topic}")
def note(topic: str) -> str:
    """A note on any topic."""
    return f"A note on {topic}."


@server.prompt()
def review(subject: str) -> str:
    """Asks for a review."""
    return f"Review {subject}."


server.run()
