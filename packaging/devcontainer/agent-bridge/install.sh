#!/bin/sh
# Runs as root while the image is built. The bridge itself comes from the relay, as the container starts.
set -eu
bin=${PREFIX:-/usr/local}/bin

if ! command -v curl >/dev/null; then
  command -v apt-get >/dev/null || { echo "The agent-bridge feature needs curl; add it to the image." >&2; exit 1; }
  apt-get update
  apt-get install -y --no-install-recommends ca-certificates curl
fi

mkdir -p "$bin"
sed "s/^agent=.*/agent=${AGENT:-claude}/" beckon-start >"$bin/beckon-start"
chmod 755 "$bin/beckon-start"
ln -sf "$_REMOTE_USER_HOME/.local/bin/agent-bridge" "$bin/agent-bridge"
