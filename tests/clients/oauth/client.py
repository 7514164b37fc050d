"""Signs in with the official client. It prints the consent page's URL, and reads where the browser landed."""

import asyncio
import sys
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def show(url):
    print(url, flush=True)


async def landed():
    return AuthorizationCodeResult(**dict(parse_qsl(urlsplit(sys.stdin.readline().strip()).query)))


async def main(url, redirect):
    metadata = OAuthClientMetadata(client_name="Python", redirect_uris=[redirect])
    auth = OAuthClientProvider(url, metadata, Memory(), show, landed)
    http = httpx2.AsyncClient(auth=auth, timeout=120, trust_env=False)
    async with http, Client(streamable_http_client(url, http_client=http)) as client:
        result = await client.call_tool("claim", {"paths": ["a.py"]})
        assert result.structured_content["status"] == "ok", result


asyncio.run(main(*sys.argv[1:]))
