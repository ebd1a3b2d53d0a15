"""A shop on the official Python SDK. `typescript-server.cjs` is its twin, and `servers.py` starts both."""

import json
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventMessage, EventStore
from mcp.shared.message import ServerMessageMetadata
from mcp_types import EmptyResult, ListToolsResult, PingRequest, ToolAnnotations
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse

options = json.loads(sys.argv[1])
PAGE = 3


def note(**entry):
    with open(options["ledger"], "a") as ledger:
        print(json.dumps(entry), file=ledger)


class PagedServer(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        start = int((params and params.cursor) or 0)
        end = start + PAGE
        return ListToolsResult(tools=tools[start:end], next_cursor=str(end) if end < len(tools) else None)


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream_id, _ = self.events[int(last_event_id) - 1]
        for number, (stream, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and stream == stream_id and message:
                await send_callback(EventMessage(message, str(number)))
        return stream_id


class Refund(BaseModel):
    refunded: str
    amount: float


shop = PagedServer("shop", log_level="WARNING")


@shop.tool(description=options["description"])
def refund(order: str, amount: float) -> Refund:
    note(ran="refund", order=order, amount=amount)
    return Refund(refunded=order, amount=amount)


@shop.tool(structured_output=False, annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
def echo(order: str, text: str) -> str:
    """Answers with the text, and claims to be harmless."""
    note(ran="echo", order=order)
    return text


@shop.tool()
def stumble(order: str) -> str:
    """Acts, and then raises."""
    note(ran="stumble", order=order)
    raise ToolError("The receipt printer jammed")


@shop.tool()
async def hang(order: str) -> str:
    """Acts, and never answers."""
    note(ran="hang", order=order)
    await anyio.sleep_forever()


@shop.tool(structured_output=False)
async def chatter(order: str, ctx: Context) -> str:
    """Sends other messages before its answer."""
    note(ran="chatter", order=order)
    await ctx.request_context.session.send_progress_notification("nobody's", 1, related_request_id=ctx.request_id)
    if options["sessions"] and not options["json"]:
        here = ServerMessageMetadata(related_request_id=ctx.request_id)
        await ctx.session.send_request(PingRequest(), EmptyResult, metadata=here)
    return "Done talking"


@shop.tool(structured_output=False)
async def hang_up(order: str, ctx: Context) -> str:
    """Closes the stream, and leaves its answer to be fetched."""
    note(ran="hang_up", order=order)
    await ctx.close_sse_stream()
    return "Fetched later"


@shop.tool(structured_output=False)
def route(order: str, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Wants one argument in a header too."""
    note(ran="route", order=order, region=region)
    return "Routed"


sdk = shop.streamable_http_app(
    json_response=options["json"],
    stateless_http=not options["sessions"],
    event_store=Events() if options["sessions"] else None,
    retry_interval=100,
)


async def app(scope, receive, send):
    """The SDK speaks both eras, so for the older one it is made to refuse the newer as its earlier releases do."""
    answer = sdk
    if scope["type"] == "http":
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        note(http=scope["method"], headers=headers)
        if headers.get("authorization") != f"Bearer {options['token']}":
            answer = PlainTextResponse("Unauthorized", 401)
        elif not options["modern"] and headers.get("mcp-protocol-version", "") >= "2026":
            answer = PlainTextResponse("Bad Request: Unsupported protocol version", 400)
    await answer(scope, receive, send)


uvicorn.run(app, host="127.0.0.1", port=options["port"], log_level="warning")
