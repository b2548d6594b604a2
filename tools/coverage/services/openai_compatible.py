"""Any host with OpenAI's API. Each has its own part of OpenAI's calls, so only the tools are compared."""
from model_sdks import OPENAI, openai_tools, policy, title
from sources import Source

SOURCES = [Source("openai-compatible", title(OPENAI, "tools"),
                  policy("openai-compatible", "host = models.example"),
                  lambda: openai_tools("https://models.example/v1"))]
