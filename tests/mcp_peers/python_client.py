"""A client on the official Python SDK, which takes the commands of `typescript-client.cjs`."""

import json
import sys
from contextlib import AsyncExitStack

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

options = json.loads(sys.argv[1])


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class Commands:
    def __init__(self, stack):
        self.stack = stack

    async def connect(self, url, key):
        await self.stack.aclose()
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60)
        transport = streamable_http_client(url, http_client=await self.stack.enter_async_context(http))
        client = Client(transport, mode="auto" if options["modern"] else "legacy")
        self.client = await self.stack.enter_async_context(client)
        return self.client.protocol_version

    async def tools(self):
        return plain(await self.client.list_tools())["tools"]

    async def call(self, name, arguments, seconds):
        return plain(await self.client.call_tool(name, arguments, read_timeout_seconds=seconds))


async def main():
    async with AsyncExitStack() as stack:
        commands = Commands(stack)
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            given = json.loads(line)
            try:
                answer = {"value": await getattr(commands, given.pop("command"))(**given)}
            except Exception as error:
                answer = {"error": repr(error), "code": getattr(error, "code", None)}
            print(json.dumps(answer), flush=True)


anyio.run(main)
