"""The names of LangGraph that foldgraph's own modules lack, by module path below `langgraph`."""


def _from(module: str, names: str) -> dict[str, str]:
    return {name: f"foldgraph.{module}:{name}" for name in names.split()}


def _supplied(names: str) -> dict[str, str]:
    return _from("compat._supplement", names)


_CONFIG = _supplied("ensure_config patch_configurable recast_checkpoint_ns") | {
    name: f"langchain_core.runnables.config:{name}" for name in ("merge_configs", "patch_config")
}
_RUNNABLE = _from("_interop", "RunnableCallable") | _supplied("RunnableLike")
_RESERVED_KEYS = _from("compat._constants", "ERROR INTERRUPT RESUME SCHEDULED TASKS")
_POSTGRES = {"BasePostgresSaver": "foldgraph.checkpoint.postgres:PostgresSaver"}
_BRANCH = {"BranchSpec": "foldgraph.graph._specs:RouterSpec"}
_NODE = {"StateNodeSpec": "foldgraph.graph._specs:NodeSpec"} | _supplied("StateNode")
_STREAM_MODULES = [
    f"stream{module}"
    for module in ("", "._mux", "._types", ".run_stream", ".stream_channel", ".transformers")
]

ADDED: dict[str, dict[str, str]] = {
    "_internal._config": _CONFIG | _from("_engine.configs", "DEFAULT_RECURSION_LIMIT"),
    "_internal._retry": _from("types", "default_retry_on"),
    "_internal._runnable": _RUNNABLE,
    "_internal._scratchpad": {"PregelScratchpad": "foldgraph.managed.base:Scratchpad"},
    "_internal._typing": _supplied("DeprecatedKwargs StateLike")
    | _from("channels.base", "MISSING"),
    "channels.binop": _supplied("_get_overwrite"),
    "checkpoint.base": _supplied("TranscriptConflictError"),
    "checkpoint.postgres": _POSTGRES | _supplied("Conn"),
    "checkpoint.postgres.aio": _supplied("Conn"),
    "checkpoint.postgres.base": _POSTGRES,
    "checkpoint.serde.jsonplus": _supplied("InvalidModuleError"),
    "checkpoint.serde.types": _RESERVED_KEYS,
    "constants": _from("compat._constants", "CONF CONFIG_KEY_CHECKPOINTER TASKS"),
    "errors": _supplied("ErrorCode TaskNotFound UnknownInterruptError create_error_message"),
    "graph._branch": _BRANCH,
    "graph._node": _NODE,
    "graph.state": _BRANCH | _NODE,
    "graph.message": {"_messages_delta_reducer": "foldgraph.channels._messages:add_batches"},
    "prebuilt.chat_agent_executor": {
        "_should_bind_tools": "foldgraph.prebuilt._model_calls:needs_binding",
        "_get_state_value": "foldgraph.prebuilt._common:read_key",
        "_validate_chat_history": "foldgraph.prebuilt._model_calls:_check_answered",
    }
    | _supplied("StateSchema"),
    "prebuilt.tool_node": {
        "_filter_validation_errors": "foldgraph.prebuilt._injection:errors_of_the_model",
        "_get_all_injected_args": "foldgraph.prebuilt._injection:Injections",
    },
    "pregel._messages": {"StreamMessagesHandler": "foldgraph._interop.messages:MessageTap"},
    "pregel._read": _from("pregel", "PregelNode"),
    "pregel._write": _from("pregel", "ChannelWriteEntry"),
    "pregel.debug": _from("types", "CheckpointPayload TaskPayload TaskResultPayload"),
    "pregel.main": _from("pregel", "NodeBuilder Pregel"),
    "pregel.protocol": {"PregelProtocol": "foldgraph.pregel:Pregel"}
    | _from("_interop.taps", "StreamChunk"),
    "pregel.types": _from(
        "types",
        "All CachePolicy PregelTask RetryPolicy StateSnapshot StateUpdate StreamMode StreamWriter "
        "default_retry_on",
    ),
    "runtime": {"BaseUser": "langgraph_sdk.auth.types:BaseUser"} | _supplied("DEFAULT_RUNTIME"),
    **dict.fromkeys(_STREAM_MODULES, _supplied("StreamTransformer")),
    "typing": _supplied("NodeInputT StateLike StateT_co StateT_contra"),
    "utils.config": _CONFIG | _from("config", "get_config get_store"),
    "utils.runnable": _RUNNABLE,
    "version": _supplied("__version__"),
    "warnings": _supplied(
        "LangGraphDeprecationWarning LangGraphDeprecatedSinceV05 LangGraphDeprecatedSinceV10 "
        "LangGraphDeprecatedSinceV11 LangGraphDeprecatedSinceV13"
    ),
}
"""For each name, where its value is."""

BORROWERS = (
    *("_internal._constants", "cache.base", "channels.binop", "checkpoint.base"),
    *("checkpoint.memory", "config", "constants", "func", "graph.message", "graph.state"),
    *("prebuilt.chat_agent_executor", "prebuilt.tool_node", "pregel.debug", "pregel.main"),
    *("pregel.remote", "runtime", "store.memory", "types"),
)
"""Modules that programs take classes and constants from which are only imported there, as in
`from langgraph.graph.state import RunnableConfig`. Editors complete such imports by themselves."""

LENDERS = (
    *(
        f"foldgraph.{path}"
        for path in (
            *("compat._constants", "constants", "types", "errors", "typing", "runtime"),
            *("channels", "checkpoint.base", "store.base", "cache.base", "pregel"),
        )
    ),
    *(f"langchain_core.{path}" for path in ("runnables", "messages", "tools", "language_models")),
)
"""Where those classes and constants are defined."""


def _refused(advice: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), advice)


_INTERNAL = "It is a part of LangGraph's own engine; use StateGraph, @entrypoint or NodeBuilder."
_SAVERS = (
    "Use InMemorySaver, SqliteSaver or PostgresSaver, whose storage grows only with what changes."
)
_SERIALIZERS = "foldgraph's savers have an encoding of their own. To add a type, use register_type."
_ENGINE_KEYS = _refused(
    "A config has no such entry. Put work that must not be repeated on resume in a @task.",
    "CONFIG_KEY_RESUME_MAP CONFIG_KEY_RESUMING CONFIG_KEY_SCRATCHPAD",
)


NOT_OFFERED: dict[str, dict[str, str]] = {
    **dict.fromkeys(("_internal._constants", "constants"), _ENGINE_KEYS),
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
    "pregel._write": _refused(_INTERNAL, "ChannelWrite"),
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
