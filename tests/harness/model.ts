// A stand-in for a model's API, by default Anthropic's Messages API: it plays scripted replies and keeps what it was sent.
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { until } from "./wait.ts";

export const say = (text) => ({ type: "text", text });
export const tool = (name, input) => ({ type: "tool_use", name, input });
export const bash = (command, more = {}) => tool("Bash", { command, ...more });
export const subagent = (description, prompt) =>
  tool("Agent", { description, prompt, subagent_type: "general-purpose", run_in_background: true });
export const apiError = (status, type, message, headers = {}) => ({
  status,
  headers,
  error: { type, message },
});
/** A reply that never comes, so that the agent stays at work. */
export const silence = () => new Promise(() => {});
export const usageLimit = (seconds = 7200) =>
  apiError(429, "rate_limit_error", "Rate limited", {
    "x-should-retry": "false",
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-representative-claim": "five_hour",
    "anthropic-ratelimit-unified-reset": String(Math.floor(Date.now() / 1000) + seconds),
  });
/** The replies that write a plan, to the file that plan mode names, and put it up for approval. */
export const plan = (content) => [
  (conversation) => tool("Write", { file_path: conversation.match(/\/\S+\/plans\/\S+\.md/)[0], content }),
  tool("ExitPlanMode", {}),
];

export class Model {
  /** The body of every request, oldest first. */
  requests = [];
  #scripts = new Map();
  #serial = 0;
  #dialect;

  /** `dialect` is another API from dialects.ts. */
  static async start(scope, dialect = undefined) {
    const model = new Model();
    model.#dialect = dialect;
    model.url = await scope.listen(createServer((request, response) => model.#serve(request, response)));
    return model;
  }

  /**
   * Scripts the replies that follow `prompt`, and gives the prompt back. A reply is a block, a list of blocks,
   * an `apiError`, or a function (maybe async) from the conversation's text to one of those.
   * Its first block may carry the reply's `stop` reason. After the last, the model says "Done."
   */
  on(prompt, ...replies) {
    this.#scripts.set(prompt, replies);
    return prompt;
  }

  /** Everything that the agent has put before the model in its messages, tool results included. */
  get heard() {
    return [...new Set(this.requests.flatMap((body) => body.messages.flatMap(textsOf)))].join("\n");
  }

  /** Each text that a request for the agent's own turn has ended on, as the user's. */
  get prompts() {
    const last = ({ messages }) => messages.findLast(({ role }) => role === "user");
    const turns = this.requests.filter(({ tools }) => tools?.length);
    return turns.flatMap((body) => blocksOf(last(body)).at(-1).text?.trim() ?? []);
  }

  hears(text) {
    return until(`the model hears "${text}"`, () => this.heard.includes(text), {
      seen: () => this.heard.slice(-2000),
    });
  }

  async #serve(request, response) {
    const raw = await readText(request).catch(() => "");
    const { path = /^\/v1\/messages(\?|$)/, read = (body) => body, events } = this.#dialect ?? {};
    if (!raw || !path.test(request.url)) return response.writeHead(404).end();
    const body = read(JSON.parse(raw));
    this.requests.push(body);
    const reply = await this.#reply(body);
    if (reply.error) {
      response.writeHead(reply.status, { "content-type": "application/json", ...reply.headers });
      return response.end(JSON.stringify({ type: "error", error: reply.error }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    const blocks = [reply].flat();
    for (const event of events?.(blocks, () => ++this.#serial) ?? this.#events(body.model, blocks)) {
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  }

  #reply({ messages, tools }) {
    // Requests without tools are the agent's own errands, such as naming the session.
    if (!tools?.length) return say("Done.");
    let repliesSince = 0;
    for (const message of messages.toReversed()) {
      if (message.role === "assistant") {
        repliesSince += 1;
        continue;
      }
      const prompt = blocksOf(message).findLast((block) => this.#scripts.has(block.text?.trim()));
      if (!prompt) continue;
      const reply = this.#scripts.get(prompt.text.trim())[repliesSince] ?? say("Done.");
      return typeof reply === "function" ? reply(messages.flatMap(textsOf).join("\n")) : reply;
    }
    return say("Done.");
  }

  *#events(model, blocks) {
    const usage = { input_tokens: 10, output_tokens: 10 };
    const id = `msg_${++this.#serial}`;
    yield {
      type: "message_start",
      message: { id, type: "message", role: "assistant", model, content: [], usage },
    };
    for (const [index, block] of blocks.entries()) {
      const [content_block, delta] =
        block.type === "text"
          ? [say(""), { type: "text_delta", text: block.text }]
          : [
              { ...block, id: `toolu_${++this.#serial}`, input: {} },
              { type: "input_json_delta", partial_json: JSON.stringify(block.input) },
            ];
      yield { type: "content_block_start", index, content_block };
      yield { type: "content_block_delta", index, delta };
      yield { type: "content_block_stop", index };
    }
    const stop_reason = blocks.some((block) => block.type === "tool_use") ? "tool_use" : "end_turn";
    yield { type: "message_delta", delta: { stop_reason: blocks[0].stop ?? stop_reason }, usage };
    yield { type: "message_stop" };
  }
}

const blocksOf = ({ content }) => (typeof content === "string" ? [say(content)] : (content ?? []));
const textsOf = (message) => blocksOf(message).flatMap((block) => block.text ?? textsOf(block));
