import openai
import pytest


@pytest.fixture(scope="session")
def bare(shared_server):
    http = openai.DefaultHttpxClient(verify=False)  # Loopback needs no certificates.
    options = {"api_key": "fake", "max_retries": 0, "http_client": http}
    with openai.OpenAI(base_url=shared_server.openai_url, **options) as client:
        yield client
