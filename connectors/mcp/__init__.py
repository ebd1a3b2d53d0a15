"""The Model Context Protocol: its wire format, a client, and what servers' answers mean."""
