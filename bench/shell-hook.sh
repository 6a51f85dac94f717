#!/bin/sh
# The baseline for a hook: a shell script that records a block with jq, as people write by hand. It takes
# the message out of the payload, and encodes it once for a status file and once for a log.
set -eu
encode() { printf %s "$1" | jq --raw-input --slurp .; }

input=$(cat)
message=$(printf %s "$input" | jq --raw-output '.message // .hook_event_name')
time=$(date -u +%FT%TZ)
echo "{\"state\":\"blocked\",\"at\":\"$time\",\"message\":$(encode "$message")}" >status.json
echo "{\"at\":\"$time\",\"message\":$(encode "$message")}" >>log.jsonl
