"""The bridge to langchain-core. It loads only in a program that uses LangChain."""

from foldgraph._extras import needs_extra

with needs_extra("langchain", "Using callbacks, Runnables or the 'messages' stream"):
    from foldgraph._langchain.callable import RunnableCallable
    from foldgraph._langchain.callees import runnable_callee
    from foldgraph._langchain.tracers import traced_steps

__all__ = ["RunnableCallable", "runnable_callee", "traced_steps"]
