"""The reserved strings that packages import, to read a config or a stored checkpoint."""

from typing import Final

CONF: Final = "configurable"

# Entries of "configurable".
CONFIG_KEY_CHECKPOINT_ID: Final = "checkpoint_id"
CONFIG_KEY_CHECKPOINT_MAP: Final = "checkpoint_map"
CONFIG_KEY_CHECKPOINT_NS: Final = "checkpoint_ns"
CONFIG_KEY_CHECKPOINTER: Final = "__pregel_checkpointer"
CONFIG_KEY_DURABILITY: Final = "__pregel_durability"
CONFIG_KEY_READ: Final = "__pregel_read"
CONFIG_KEY_RUNTIME: Final = "__pregel_runtime"
CONFIG_KEY_SEND: Final = "__pregel_send"
CONFIG_KEY_STREAM: Final = "__pregel_stream"
CONFIG_KEY_TASK_ID: Final = "__pregel_task_id"
CONFIG_KEY_THREAD_ID: Final = "thread_id"

# Namespaces and the paths of tasks.
NS_END: Final = ":"
NS_SEP: Final = "|"
NULL_TASK_ID: Final = "00000000-0000-0000-0000-000000000000"
PULL: Final = "__pregel_pull"
PUSH: Final = "__pregel_push"

# Keys of writes.
ERROR: Final = "__error__"
INPUT: Final = "__input__"
INTERRUPT: Final = "__interrupt__"
NO_WRITES: Final = "__no_writes__"
OVERWRITE: Final = "__overwrite__"
PREVIOUS: Final = "__previous__"
RESUME: Final = "__resume__"
RETURN: Final = "__return__"
ROOT: Final = "__root__"
SCHEDULED: Final = "__scheduled__"
TASKS: Final = "__pregel_tasks"
