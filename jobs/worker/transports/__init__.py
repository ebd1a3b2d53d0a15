"""The ways in which a tool is called. Each is one `Transport`."""
