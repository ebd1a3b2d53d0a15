#!/usr/bin/env bash
# Installs the TypeScript SDKs and the conformance suites that `make test-mcp` drives, once, outside the checkout.
# It needs Node.js 24 on PATH, or micromamba to fetch it.
set -euo pipefail

packages=(
  @modelcontextprotocol/sdk@1.26.0 # the one in n8n
  @modelcontextprotocol/client@2.6.0
  @modelcontextprotocol/server@2.6.0
  @modelcontextprotocol/node@2.1.2
  conformance@npm:@modelcontextprotocol/conformance@0.1.16
  conformance-alpha@npm:@modelcontextprotocol/conformance@0.2.0-alpha.12
)
home=${STOPLINE_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/stopline-tests}
[ "$(cat "$home/mcp.installed" 2>/dev/null)" = "${packages[*]}" ] && exit 0
mkdir -p "$home/mcp"

if [ ! -x "$home/node/bin/node" ]; then
  if node --version 2>/dev/null | grep -q '^v24\.'; then
    ln -sfn "$(node -p 'path.resolve(process.execPath, "../..")')" "$home/node"
  elif command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$home/node" -c conda-forge nodejs=24
  else
    echo "The MCP SDKs are run with Node.js 24. Put it, or micromamba, on PATH and run this again." >&2
    exit 1
  fi
fi
export PATH="$home/node/bin:$PATH"

cd "$home/mcp"
echo '{"private": true}' >package.json
npm install --ignore-scripts --save-exact --no-audit --no-fund --loglevel=error "${packages[@]}"
echo "${packages[*]}" >"$home/mcp.installed"
