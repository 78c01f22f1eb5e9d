"""A server of both eras on FastMCP, served over HTTP on a loopback port."""

import base64

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.utilities.types import Image
from pydantic import BaseModel

from loopback import serve

DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="

server = FastMCP("shop")


class Person(BaseModel):
    name: str


class Item(BaseModel):
    name: str
    cents: int


class Order(BaseModel):
    items: list[Item]
    coupon: str | None = None


class Bill(BaseModel):
    order: Order
    cents: int


@server.tool(annotations={"readOnlyHint": True}, tags={"till"})
def bill(order: Order) -> Bill:
    """Adds up an order."""
    if not order.items:
        raise ToolError("The order is empty.")
    return Bill(order=order, cents=sum(item.cents for item in order.items))


@server.tool
def logo() -> Image:
    """Returns a picture."""
    return Image(data=base64.b64decode(DOT), format="png")


@server.tool
async def greet(context: Context) -> str:
    """Asks the user's name the plain way, which works only in a legacy session."""
    answer = await context.elicit("Who is there?", Person)
    return f"Welcome, {answer.data.name}." if answer.action == "accept" else "Nobody came."


@server.resource("shop://hours")
def hours() -> str:
    """When the shop is open."""
    return "Nine to five."


@server.resource("shop://shelves/{number}")
def shelf(number: int) -> str:
    """What a shelf holds."""
    return f"Shelf {number} holds tea."


@server.prompt
def complain(subject: str) -> str:
    """Asks for a complaint."""
    return f"Complain about {subject}."


serve(server.http_app())
