"""Microsoft Agent Framework's real clients, pointed at the scripted server."""

from agent_framework_foundry import FoundryChatClient
from agent_framework_openai import OpenAIChatClient, OpenAIChatCompletionClient
from azure.core.credentials import AccessToken

from chatomon.connectors.maf import MAFConnector, MAFFoundryConnector

CLIENTS = ("chat_completions", "responses", "foundry_client", "foundry_agent")


class FakeCredential:
    async def get_token(self, *scopes, **options):
        return AccessToken("fake", 2**33)


def foundry(server):
    return {"project_endpoint": server.foundry_url, "credential": FakeCredential()}


def chat_client(kind, server, **options):
    if kind == "foundry_client":
        return FoundryChatClient(model="scripted", **foundry(server), **options)
    client = OpenAIChatClient if kind == "responses" else OpenAIChatCompletionClient
    return client(model="scripted", api_key="fake", base_url=server.openai_url, **options)


def connector(kind, server, **options):
    if kind == "foundry_agent":
        return MAFFoundryConnector(agent_name="scripted", **foundry(server), **options)
    return MAFConnector(chat_client(kind, server), **options)
