"""The settings of a server in langgraph.json. Each key is used, refused, or warned of."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from foldgraph._cli.output import fail, say
from foldgraph._cli.target import PROJECT_FILE, load_object, read_project, uses_project

_KNOWN: dict[str, Any] = {
    "$schema": object,
    "graphs": object,
    "env": object,
    "dependencies": object,
    "auth": {"path": str},
    "store": {
        "index": {"dims": int, "embed": str, "fields": list, "distance_type": str},
        "ttl": {"default_ttl": int | float, "refresh_on_read": bool, "omit_expired": bool},
    },
    "checkpointer": {"ttl": {"default_ttl": int | float, "strategy": str}},
    "http": {
        "app": str,
        "enable_custom_route_auth": bool,
        "cors": {
            "allow_origins": list,
            "allow_origin_regex": str,
            "allow_methods": list,
            "allow_headers": list,
            "allow_credentials": bool,
            "expose_headers": list,
            "max_age": int,
        },
    },
    "webhooks": {"url": {"allowed_domains": list, "require_https": bool}},
}
"""The type of each key that has an effect."""

_INSTEAD = {
    "checkpointer.path": " The server keeps threads in its own database, which --db names.",
    "store.path": " The store is in the server's database, unless a graph is compiled with one.",
    "http.configurable_headers": " Have your authenticate handler return what nodes need.",
}


def project_options(
    targets: list[str] | None, webhook_hosts: Collection[str] = (), only: Collection[str] = ()
) -> dict[str, Any]:
    """Arguments of `Server`: all, or those of the sections `only`. Load the graphs first.

    The file is used if the graphs come from it, since its environment is set up with them.
    """
    project: dict[str, Any] = {}
    if uses_project(targets):
        project = _checked(read_project(), _KNOWN, "")
    elif PROJECT_FILE.exists():
        _warn(f'{PROJECT_FILE} is not used, as the graphs were given by path. Nor is its "auth".')
    if only:
        project = {name: project[name] for name in only if name in project}
    return dict(_options(project, webhook_hosts))


def _checked(given: Mapping[str, Any], known: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    used = {}
    for key, value in given.items():
        name, kind = f'"{prefix}{key}" in {PROJECT_FILE}', known.get(key)
        if value is None:
            continue
        if prefix + key == "encryption":
            fail(
                f"{name} is not supported, and without it the data would be stored in plain text. "
                "Remove it, and set FOLDGRAPH_AES_KEY to encrypt checkpoints and secrets."
            )
        if kind is None:
            _warn(f"{name} is not supported, and has no effect.{_INSTEAD.get(prefix + key, '')}")
        elif not isinstance(value, dict if isinstance(kind, dict) else kind):
            fail(f"{name} cannot be {value!r:.60}.")
        else:
            used[key] = (
                _checked(value, kind, f"{prefix}{key}.") if isinstance(kind, dict) else value
            )
    return used


def _options(project: dict[str, Any], webhook_hosts: Collection[str]) -> Iterator[tuple[str, Any]]:
    if "auth" in project:
        if "path" not in project["auth"]:
            fail(f'"auth" in {PROJECT_FILE} needs a "path", such as "./auth.py:auth".')
        if (auth := load_object(project["auth"]["path"])) is None:
            fail(f"{project['auth']['path']} is None, not a langgraph_sdk.Auth.")
        yield "auth", auth
    if store := project.get("store"):
        if index := store.get("index"):
            store["index"] = index | {"embed": _embedder(index.get("embed", ""))}
        yield "store", store
    if ttl := project.get("checkpointer", {}).get("ttl"):
        yield "thread_ttl", {"ttl": ttl.get("default_ttl"), "strategy": ttl.get("strategy")}
    if http := project.get("http"):
        yield "app", load_object(http["app"]) if "app" in http else None
        yield "app_needs_auth", http.get("enable_custom_route_auth", False)
        yield "cors", http.get("cors")
    if graphs := project.get("graphs"):
        described = {name: each for name, each in graphs.items() if isinstance(each, dict)}
        known = {"path": str, "description": str}
        used = {name: _checked(each, known, f"graphs.{name}.") for name, each in described.items()}
        yield "descriptions", {name: each.get("description") for name, each in used.items()}
    urls = project.get("webhooks", {}).get("url", {})
    if hosts := [*webhook_hosts, *urls.get("allowed_domains", ())]:
        from foldgraph.server import Webhooks

        secret, https = os.environ.get("FOLDGRAPH_WEBHOOK_SECRET", ""), urls.get("require_https")
        try:
            yield "webhooks", Webhooks(hosts=hosts, secret=secret, require_https=bool(https))
        except ValueError as error:
            if secret or webhook_hosts:
                fail(error)
            _warn(f"no webhook will be sent. {error}")


def _embedder(text: str) -> Any:
    """A function of the project's, or a model's name such as "openai:text-embedding-3-small"."""
    if not text:
        fail(f'"store.index" in {PROJECT_FILE} needs "embed", such as "./embed.py:embed".')
    return load_object(text) if ".py:" in text else text


def _warn(text: str) -> None:
    say(f"warning: {text}", color="yellow", err=True)
