import gc
import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Nothing in the tests may phone home, or find the developer's own credentials.
PROVIDERS = ("ANTHROPIC_", "AWS_", "AZURE_", "BEDROCK_", "GEMINI_", "GOOGLE_", "OLLAMA_", "OPENAI_")
for name in list(os.environ):
    if name.startswith((*PROVIDERS, "LANGCHAIN_", "LITELLM_", "OTEL_")):
        del os.environ[name]
os.environ.update(
    AWS_CONFIG_FILE=os.devnull,
    AWS_EC2_METADATA_DISABLED="true",
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    DO_NOT_TRACK="1",
    FASTMCP_CHECK_FOR_UPDATES="off",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_MODE="PRODUCTION",  # In its other mode, litellm reads keys from a .env file.
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full garbage collection walks every framework and every test.


@pytest.fixture(scope="session")
def shared_server():
    from chatomon.conformance.server import ModelServer  # The core's tests run without it.

    with ModelServer() as server:
        yield server


@pytest.fixture
def server(shared_server):
    """The scripted model, with nothing left of the last test. It must reject no request."""
    shared_server.reset()
    yield shared_server
    assert not shared_server.faults
