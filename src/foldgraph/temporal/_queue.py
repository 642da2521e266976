"""Reaching a Temporal task queue, and starting threads' workflows on it."""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from foldgraph._sql import is_postgres_url
from foldgraph.temporal._workflow import HEARTBEAT_TIMEOUT, ThreadWorkflow

_LONGEST_ID_BYTES = 255  # Temporal's SQL schemas hold no more

NEEDS_POSTGRES = (
    "Temporal needs a PostgreSQL URL as the database, not SQLite: workers on other machines read "
    "and write the same checkpoints, and a SQLite file belongs to one machine."
)


def require_postgres(db: str | os.PathLike[str]) -> None:
    """Refuse SQLite, before a file is made."""
    if not is_postgres_url(db):
        raise ValueError(NEEDS_POSTGRES)


@dataclass(frozen=True)
class Queue:
    """A task queue, with a client that is connected to its namespace."""

    client: Client
    name: str

    @classmethod
    async def connect(cls, address: str | None, namespace: str | None, name: str | None) -> Queue:
        """What is not given comes from Temporal's environment variables and profile."""
        options = ClientConfig.load_client_connect_config()
        address = options["target_host"] = address or options.get("target_host", "localhost:7233")
        namespace = options["namespace"] = namespace or options.get("namespace") or "default"
        try:
            client = await Client.connect(**options)
            request = DescribeNamespaceRequest(namespace=namespace)
            await client.workflow_service.describe_namespace(request, retry=True)
        except (RPCError, RuntimeError, ValueError) as error:
            raise ConnectionError(
                f"Cannot use namespace {namespace!r} of Temporal at {address} "
                f"(TLS is {'on' if options.get('tls') else 'off'}): {error}"
            ) from None
        return cls(client, name or os.environ.get("TEMPORAL_TASK_QUEUE") or "foldgraph")

    async def wake(self, thread_id: str) -> None:
        """Have a thread's workflow look for runs, starting it if need be."""
        await self._start(thread_id, start_signal="wake")

    async def revive(self, thread_id: str) -> bool:
        """Start a thread's workflow if it has none. One that runs gets nothing in its history."""
        try:
            await self._start(thread_id)
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def _start(self, thread_id: str, **options: Any) -> None:
        name = f"{self.name}/{thread_id}".encode()
        fits = len(name) <= _LONGEST_ID_BYTES
        await self.client.start_workflow(
            ThreadWorkflow.run,
            args=[thread_id, 0.0],
            id=name.decode() if fits else hashlib.sha256(name).hexdigest(),
            task_queue=self.name,
            task_timeout=HEARTBEAT_TIMEOUT,
            **options,
        )
