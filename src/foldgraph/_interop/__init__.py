"""The bridge to langchain-core. It loads only in a program that uses LangChain."""

from foldgraph._extras import needs_extra

with needs_extra("langchain", "Using callbacks, Runnables or the 'messages' stream"):
    from foldgraph._interop.callable import RunnableCallable
    from foldgraph._interop.callees import runnable_callee
    from foldgraph._interop.tracers import UNHEARD, with_tracer

__all__ = ["UNHEARD", "RunnableCallable", "runnable_callee", "with_tracer"]
