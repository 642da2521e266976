from contextlib import asynccontextmanager

from langgraph_sdk import get_client
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import JSONResponse
from starlette.routing import Route


async def embed(texts):
    return [[text.count("cat") + 0.1, text.count("dog") + 0.1] for text in texts]


@asynccontextmanager
async def lifespan(app):
    yield {"greeting": "Hello"}


async def hello(request):
    threads = await get_client().threads.count()
    return JSONResponse([request.state.greeting, request.user.identity, threads])


async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["x-shop"] = "open"
    return response


app = Starlette(
    routes=[Route("/hello", hello)],
    middleware=[Middleware(BaseHTTPMiddleware, dispatch=stamp)],
    lifespan=lifespan,
)
