"""MCP servers, reached through the official SDK."""
