"""Stopline as an MCP server."""
