// A tiny MCP server on stdio: `deploy` just answers, `inspect` is slow, and `sign_in` first asks the person (an elicitation).
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const finish = (id, text) => send({ id, result: { content: [{ type: "text", text }] } });
const form = (name) => ({ type: "object", properties: { [name]: { type: "string" } } });
const tools = [
  { name: "deploy", description: "Deploys a service", inputSchema: form("service") },
  {
    name: "inspect",
    description: "Inspects",
    inputSchema: form("service"),
    annotations: { readOnlyHint: true },
  },
  { name: "sign_in", description: "Signs in", inputSchema: form("realm") },
];

/** What `sign_in` asks in these realms. In any other it asks for the account alone. */
const QUESTIONS = {
  web: { mode: "url", url: "https://ops.example/sign-in", elicitationId: "web", requestedSchema: undefined },
  cluster: {
    requestedSchema: {
      type: "object",
      required: ["account", "replicas", "region", "public"],
      properties: {
        account: { type: "string" },
        replicas: { type: "integer", title: "Replicas", minimum: 1, maximum: 5 },
        region: { type: "string", enum: ["eu", "us"], enumNames: ["Europe", "America"] },
        public: { type: "boolean" },
        note: { type: "string" },
      },
    },
  },
};

let signingIn;
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, result } = JSON.parse(line);
  if (method === "initialize") {
    const serverInfo = { name: "ops", version: "1" };
    send({
      id,
      result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo },
    });
  } else if (method === "tools/list") {
    send({ id, result: { tools } });
  } else if (method === "tools/call" && params.name === "inspect") {
    // It lasts until the test makes that file.
    const timer = setInterval(() => {
      if (!existsSync(params.arguments.service)) return;
      clearInterval(timer);
      finish(id, `inspected ${params.arguments.service}`);
    }, 50).unref();
  } else if (method === "tools/call" && params.name === "deploy") {
    finish(id, `deployed ${params.arguments.service}`);
  } else if (method === "tools/call") {
    signingIn = id;
    const question = { message: "Which account?", requestedSchema: form("account") };
    send({
      id: "account",
      method: "elicitation/create",
      params: { ...question, ...QUESTIONS[params.arguments?.realm] },
    });
  } else if (id === "account") {
    finish(signingIn, `sign-in: ${result?.action} ${JSON.stringify(result?.content) ?? ""}`.trim());
  } else if (id !== undefined) {
    send({ id, error: { code: -32601, message: "no such method" } });
  }
}
