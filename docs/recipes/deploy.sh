#!/bin/sh
# Runs a command once a person has seen the diff from the live commit, and has signed a yes.
# Usage: deploy.sh LIVE_COMMIT COMMAND…
set -eu
git diff "$1" HEAD > release.diff
shift

# A decline or a timeout exits 1, which ends this script.
agent-bridge ask "Deploy $(git rev-parse --short HEAD)?" --choice Deploy \
  --diff release.diff --timeout 3600 --json > approval.json
agent-bridge fleet verify approval.json --diff release.diff

"$@"
agent-bridge notify --title Deployed "$(git log -1 --format='%h %s')" || true
