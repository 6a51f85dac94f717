// A program that drives Claude Code as the Agent SDK does, and whose person is away: it answers no request.
// Usage: sdk-app.mjs CLAUDE PROMPT
import { spawn } from "node:child_process";

const [claude, prompt] = process.argv.slice(2);
const streams = ["--output-format", "stream-json", "--verbose", "--input-format", "stream-json"];
const args = [...streams, "--permission-prompt-tool", "stdio", "--permission-mode", "manual"];
const env = { ...process.env, CLAUDE_CODE_ENTRYPOINT: "sdk-ts" };
const child = spawn(claude, args, { env, stdio: ["pipe", "inherit", "inherit"] });
child.stdin.write(`${JSON.stringify({ type: "user", message: { role: "user", content: prompt } })}\n`);
process.on("SIGTERM", () => child.kill("SIGKILL"));
