"""What an agent reaches beside its model: REST APIs, MCP servers and other connections."""
