"""OpenAI's API, from its TypeScript SDK."""
from model_sdks import OPENAI, openai_operations, openai_tools, policy, title
from sources import Source

BASE = "https://api.openai.com/v1"

SOURCES = [Source("openai", title(OPENAI, "calls"), policy("openai"), lambda: openai_operations(BASE)),
           Source("openai", title(OPENAI, "tools"), policy("openai"), lambda: openai_tools(BASE))]
