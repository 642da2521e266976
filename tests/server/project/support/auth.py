"""A key is its user's name. Users have their own things, and may read what is shared with them."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers):
    if not (name := headers.get(b"x-api-key", b"").decode()):
        raise Auth.exceptions.HTTPException(401, "Who are you?")
    return {"identity": name, "plan": "gold", "access_token": f"token-of-{name}"}


@auth.on
async def only_their_own(ctx, value):
    name = ctx.user.identity
    if name.startswith("banned"):
        return False
    if name.startswith("confused"):
        return {"owner": {"$ne": name}}
    if name.startswith("guest"):
        return ctx.action in ("read", "search") and {"shared_with": {"$contains": name}}
    value.setdefault("metadata", {})["owner"] = name
    return None if name.startswith("trusted") and ctx.action == "create_run" else {"owner": name}


@auth.on.store
async def own_namespace(ctx, value):
    value["namespace"] = (ctx.user.identity, *(value["namespace"] or ()))
