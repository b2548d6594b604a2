"""Amazon Bedrock, from AWS's JavaScript SDK."""
import re
from collections.abc import Iterator

from model_sdks import anthropic_tools, openai_tools, operation, policy, title
from sources import Operation, Source, npm_package

RUNTIME = ("@aws-sdk/client-bedrock-runtime", "3.1199.0")
CONTROL = ("@aws-sdk/client-bedrock", "3.1184.0")
AT_RUNTIME = "https://bedrock-runtime.us-east-1.amazonaws.com"
ARN = "arn%3Aaws%3Abedrock%3Aus-east-1%3A111122223333%3Ainference-profile%2Fa1"
POLICY = policy("aws-bedrock")


def operations(package: tuple[str, str], base: str) -> Iterator[Operation]:
    """Whatever can be named by an ARN is, since its %2F makes the path harder to read."""
    for file in sorted((npm_package(*package) / "dist-es/schemas").glob("*.js")):
        for method, path in re.findall(r'\["([A-Z]+)", "(/[^"]*)", \d+\]', file.read_text()):
            yield operation(method, path, base + re.sub(r"\{(modelId|\w+Arn|\w+Identifier)\}", ARN, path))


def tools() -> Iterator[Operation]:
    yield from anthropic_tools(f"{AT_RUNTIME}/model/{ARN}/invoke")
    yield from anthropic_tools(f"{AT_RUNTIME}/model/m/converse", "Converse",
                               lambda body: {"additionalModelRequestFields": body})
    yield from openai_tools("https://bedrock-mantle.us-east-1.api.aws/openai/v1")


SOURCES = [Source("aws-bedrock", title(RUNTIME, "calls"), POLICY, lambda: operations(RUNTIME, AT_RUNTIME)),
           Source("aws-bedrock", title(CONTROL, "calls"), POLICY,
                  lambda: operations(CONTROL, "https://bedrock.us-east-1.amazonaws.com")),
           Source("aws-bedrock", "Anthropic's and OpenAI's tools", POLICY, tools)]
