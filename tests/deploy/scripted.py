"""A chat model that follows a script, and counts its calls."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


class Scripted(BaseChatModel):
    """Calls the tool `weather` for a question about a city, and otherwise repeats what it read."""

    model_name: str = "small"
    temperature: float = 0
    api_key: str = ""
    calls: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[tool.name for tool in tools])

    def _reply(self, messages):
        self.calls.append(messages)
        last = messages[-1].content
        usage = {"input_tokens": 10 * len(messages), "output_tokens": 3, "total_tokens": 0}
        usage["input_token_details"] = {"cache_read": 4}
        if last.endswith("?"):
            call = {"name": "weather", "args": {"city": last[:-1]}, "id": f"c{len(messages)}"}
            return AIMessage("", tool_calls=[call], usage_metadata=usage)
        return AIMessage(f"So: {last}", usage_metadata=usage)

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._reply(messages)
        yield ChatGenerationChunk(message=AIMessageChunk(reply.content[:2]))
        rest = {"tool_calls": reply.tool_calls, "usage_metadata": reply.usage_metadata}
        yield ChatGenerationChunk(message=AIMessageChunk(reply.content[2:], **rest))
