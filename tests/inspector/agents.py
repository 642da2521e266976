"""LangChain's agents, which ask before they send a mail to each name that the user gives."""
# ruff: noqa: E402

from foldgraph import compat

compat.install()

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult


class Mailer(BaseChatModel):
    @property
    def _llm_type(self):
        return "mailer"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        names = messages[-1].content.split() if messages[-1].type == "human" else []
        calls = [{"name": "send_mail", "args": {"to": name}, "id": name} for name in names]
        reply = AIMessage("" if calls else "Done.", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def send_mail(to: str) -> str:
    """Send a mail."""
    return f"sent to {to}"


def agent(mode):
    review = HumanInTheLoopMiddleware({"send_mail": True}, interrupt_mode=mode)
    return create_agent(Mailer(), [send_mail], middleware=[review])


batched, per_call = agent("batched"), agent("per_call")
