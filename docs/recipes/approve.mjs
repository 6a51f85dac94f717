// An Agent SDK program whose tool calls are approved from a phone. Usage: node approve.mjs PROMPT
import { execFile } from "node:child_process";
import { query } from "@anthropic-ai/claude-agent-sdk";

/** `ask` exits 1 unless it is answered, and prints its outcome either way. */
const ask = (question, signal) =>
  new Promise((resolve) =>
    execFile(
      "agent-bridge",
      ["ask", "--json", "--choice", "Allow", "--", question],
      { signal },
      (error, stdout) => resolve(stdout ? JSON.parse(stdout) : { outcome: "failed", reason: error.message }),
    ),
  );

async function canUseTool(tool, input, { signal }) {
  const { outcome, reason } = await ask(`Use ${tool}?\n${JSON.stringify(input, null, 2)}`, signal);
  if (outcome === "answered") return { behavior: "allow", updatedInput: input };
  return { behavior: "deny", message: reason ?? "The user declined." };
}

// With no settings loaded, Beckon's hooks do not ask a second time.
const options = { canUseTool, permissionMode: "default", settingSources: [] };
for await (const message of query({ prompt: process.argv[2], options })) {
  if (message.type === "result") console.log(message.result);
}
