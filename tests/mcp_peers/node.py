"""Where install.sh put Node.js and the packages."""

from tests.platforms.n8n import TOOLS

NODE = TOOLS / "node" / "bin" / "node"
PACKAGES = TOOLS / "mcp" / "node_modules"
WITH_PACKAGES = {"NODE_PATH": str(PACKAGES)}
