"""The names of LangGraph that foldgraph's own modules lack, by module path below `langgraph`."""


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"foldgraph.{module}:{name}" for name in names.split()}


def _supplied(names: str) -> dict[str, str]:
    return _from("compat._supplement", names)


_CONFIG = _supplied("ensure_config patch_configurable")
_RUNNABLE = _from("_interop", "RunnableCallable") | _supplied("RunnableLike")
_RESERVED_KEYS = _supplied("ERROR INTERRUPT RESUME SCHEDULED TASKS")
_POSTGRES = {"BasePostgresSaver": "foldgraph.checkpoint.postgres:PostgresSaver"}
_STREAM_MODULES = [
    f"stream{module}"
    for module in ("", "._mux", "._types", ".run_stream", ".stream_channel", ".transformers")
]

ADDED: dict[str, dict[str, str]] = {
    "_internal._config": _CONFIG,
    "_internal._constants": _RESERVED_KEYS
    | _supplied("CONF CONFIG_KEY_READ CONFIG_KEY_RUNTIME CONFIG_KEY_SEND"),
    "_internal._runnable": _RUNNABLE,
    "_internal._scratchpad": {"PregelScratchpad": "foldgraph.managed.base:Scratchpad"},
    "_internal._typing": _supplied("DeprecatedKwargs") | _from("channels.base", "MISSING"),
    "checkpoint.base": _supplied("TranscriptConflictError"),
    "checkpoint.postgres": _POSTGRES | _supplied("Conn"),
    "checkpoint.postgres.aio": _supplied("Conn"),
    "checkpoint.postgres.base": _POSTGRES,
    "checkpoint.serde.jsonplus": _supplied("InvalidModuleError"),
    "checkpoint.serde.types": _RESERVED_KEYS,
    "constants": _supplied("CONF CONFIG_KEY_CHECKPOINTER TASKS"),
    "errors": _supplied("ErrorCode TaskNotFound UnknownInterruptError create_error_message"),
    "graph.message": {"_messages_delta_reducer": "foldgraph.channels._messages:add_batches"},
    "prebuilt.chat_agent_executor": {
        "_should_bind_tools": "foldgraph.prebuilt._model_calls:needs_binding"
    },
    "pregel._read": _from("pregel", "PregelNode"),
    "pregel._write": _from("pregel", "ChannelWriteEntry"),
    "pregel.main": _from("pregel", "NodeBuilder Pregel"),
    "pregel.protocol": {"PregelProtocol": "foldgraph.pregel:Pregel"},
    "pregel.types": _from(
        "types",
        "All CachePolicy PregelTask RetryPolicy StateSnapshot StateUpdate StreamMode StreamWriter "
        "default_retry_on",
    ),
    "runtime": {"BaseUser": "langgraph_sdk.auth.types:BaseUser"},
    **dict.fromkeys(_STREAM_MODULES, _supplied("StreamTransformer")),
    "typing": _supplied("StateT_co StateT_contra"),
    "utils.config": _CONFIG | _from("config", "get_config get_store"),
    "utils.runnable": _RUNNABLE,
    "version": _supplied("__version__"),
    "warnings": _supplied(
        "LangGraphDeprecationWarning LangGraphDeprecatedSinceV05 LangGraphDeprecatedSinceV10 "
        "LangGraphDeprecatedSinceV11 LangGraphDeprecatedSinceV13"
    ),
}
"""For each name, where its value is."""


def _refused(advice: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), advice)


_INTERNAL = "It is a part of LangGraph's own engine; use StateGraph, @entrypoint or NodeBuilder."
_SAVERS = (
    "Use InMemorySaver, SqliteSaver or PostgresSaver, whose storage grows only with what changes."
)
_SERIALIZERS = "foldgraph's savers have an encoding of their own. To add a type, use register_type."


NOT_OFFERED: dict[str, dict[str, str]] = {
    "cache.redis": _refused("Use InMemoryCache or SqliteCache.", "RedisCache"),
    "callbacks": _refused(
        "Pass a GraphCallbackHandler in the config's callbacks.",
        "get_async_graph_callback_manager_for_config get_sync_graph_callback_manager_for_config",
    ),
    "checkpoint.memory": _refused(_SAVERS, "PersistentDict"),
    "checkpoint.postgres": _refused(_SAVERS, "ShallowPostgresSaver"),
    "checkpoint.postgres.aio": _refused(_SAVERS, "AsyncShallowPostgresSaver"),
    "checkpoint.postgres.shallow": _refused(
        _SAVERS, "AsyncShallowPostgresSaver ShallowPostgresSaver"
    ),
    "checkpoint.serde.base": _refused(
        _SERIALIZERS,
        "SerializerCompat UntypedSerializerProtocol maybe_add_typed_methods",
    ),
    "checkpoint.serde.types": _refused(_INTERNAL, "ChannelProtocol SendProtocol"),
    "checkpoint.serde.event_hooks": _refused(
        _SERIALIZERS, "SerdeEvent emit_serde_event register_serde_event_listener"
    ),
    "graph.message": _refused("Give the input's messages ids of your own.", "input_message_id"),
    "pregel.protocol": _refused(_INTERNAL, "StreamProtocol"),
    "pregel.types": _refused(_INTERNAL, "PregelExecutableTask"),
    "store.postgres.base": _refused(
        "The store's search is exact; leave ann_index_config out.",
        "ANNIndexConfig HNSWConfig IVFFlatConfig",
    ),
    "types": _refused(_INTERNAL, "PregelExecutableTask ensure_valid_checkpointer"),
}
"""For each name, what to do instead."""

_STREAMS = (
    "AsyncGraphRunStream AsyncSubgraphRunStream CheckpointsTransformer CustomTransformer "
    "DebugTransformer GraphRunStream LifecyclePayload LifecycleTransformer MessagesTransformer "
    "ProtocolEvent StreamChannel StreamMux SubgraphRunStream SubgraphStatus "
    "SubgraphTransformer TasksTransformer TransformerFactory "
    "UpdatesTransformer ValuesTransformer _TasksLifecycleBase"
)

V3: dict[str, list[str]] = {
    "prebuilt": ["ToolCallTransformer"],
    **dict.fromkeys(_STREAM_MODULES, _STREAMS.split()),
}
"""The names of v3 event streams, which LangGraph is removing."""
