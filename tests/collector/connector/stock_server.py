"""An MCP server on standard input and output, with one tool that fails for an unknown item."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("stock")


@server.tool()
def stock(item: str) -> int:
    """Count an item in the warehouse."""
    return {"bolt": 7}[item]


server.run()
