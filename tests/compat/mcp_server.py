"""An MCP server on standard input and output."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("greeter", log_level="ERROR")


@server.tool()
def greet(word: str, user: str = "nobody") -> str:
    """Greet the user."""
    return f"{word}, {user}"


if __name__ == "__main__":
    server.run()
