name: Beckon
description: Adds this job's runner to your Beckon fleet, so that its agent can reach you.
inputs:
  install-line:
    description: A secret that holds the install line from `agent-bridge invite host --reusable`.
    required: true
  agent:
    description: The agent whose hooks are added, even if a later step installs it.
    default: claude
runs:
  using: composite
  steps:
    - shell: bash
      env:
        INSTALL_LINE: ${{ inputs.install-line }}
        AGENT: ${{ inputs.agent }}
      run: |
        [ -n "$INSTALL_LINE" ] || { echo "Beckon's install-line is empty; a job for a fork gets no secrets." >&2; exit 1; }
        sh -c "$INSTALL_LINE" </dev/null
        "$HOME/.local/bin/agent-bridge" install "$AGENT"
        echo "$HOME/.local/bin" >>"$GITHUB_PATH"
