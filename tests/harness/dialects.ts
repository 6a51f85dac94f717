// The other model APIs that the mock speaks. Each reads a request into the mock's own form of messages
// and tools, and writes a reply's blocks as its events.
const text = (value) => ({ type: "text", text: typeof value === "string" ? value : JSON.stringify(value) });
const parts = (content) =>
  Array.isArray(content) ? content.map((part) => text(part.text ?? part)) : [text(content ?? "")];

/** A block that ends its reply for this reason, in the API's own word. For `CHAT` and `GENERATE`. */
export const cutOff = (reason) => ({ type: "cut_off", reason });
/** A block that says how many tokens the conversation has taken. For `GENERATE`. */
export const fills = (tokens) => ({ type: "fills", tokens });
const reasonIn = (blocks) => blocks.find(({ type }) => type === "cut_off")?.reason;

/** One reply may be several of these messages, and the script counts replies. */
function merged(messages) {
  return messages.filter(
    ({ role }, index) => role !== "assistant" || messages[index - 1]?.role !== "assistant",
  );
}

/** OpenAI's Responses API, for Codex. A tool whose input is a string is a custom one. */
export const RESPONSES = {
  path: /^\/v1\/responses$/,
  read: ({ input, tools }) => ({
    tools,
    messages: merged(
      input.map((item) => ({
        role: item.role ?? (item.type.endsWith("_output") ? "user" : "assistant"),
        content: parts(item.content ?? item.output),
      })),
    ),
  }),
  *events(blocks, nextId) {
    const id = `resp_${nextId()}`;
    yield { type: "response.created", response: { id } };
    for (const { type, text, name, namespace, input } of blocks) {
      const call = { call_id: `call_${nextId()}`, name, namespace };
      let item: object = { type: "function_call", ...call, arguments: JSON.stringify(input) };
      if (typeof input === "string") item = { type: "custom_tool_call", ...call, input };
      if (type === "text") {
        item = {
          type: "message",
          role: "assistant",
          id: `msg_${nextId()}`,
          content: [{ type: "output_text", text }],
        };
      }
      yield { type: "response.output_item.done", item };
    }
    yield {
      type: "response.completed",
      response: { id, usage: { input_tokens: 10, output_tokens: 10, total_tokens: 20 } },
    };
  },
};

/** OpenAI's Chat Completions API, for OpenCode. */
export const CHAT = {
  path: /^\/v1\/chat\/completions$/,
  read: ({ messages, tools }) => ({
    tools,
    messages: messages.map(({ role, content }) => ({ role, content: parts(content) })),
  }),
  *events(blocks, nextId) {
    const id = `chat_${nextId()}`;
    const chunk = (delta, finish_reason) => ({ id, choices: [{ index: 0, delta, finish_reason }] });
    const calls = blocks.filter(({ type }) => type === "tool_use");
    for (const { type, text } of blocks) if (type === "text") yield chunk({ content: text }, null);
    for (const [index, { name, input }] of calls.entries()) {
      const call = { index, id: `call_${nextId()}`, type: "function" };
      yield chunk({ tool_calls: [{ ...call, function: { name, arguments: JSON.stringify(input) } }] }, null);
    }
    yield chunk({}, reasonIn(blocks) ?? (calls.length > 0 ? "tool_calls" : "stop"));
  },
};

/** Google's Gemini API. */
export const GENERATE = {
  path: /:streamGenerateContent/,
  read: ({ contents, tools }) => ({
    tools,
    messages: merged(
      contents.map((message) => ({
        role: message.role === "model" ? "assistant" : "user",
        content: parts(message.parts),
      })),
    ),
  }),
  *events(blocks) {
    const parts = blocks
      .filter(({ type }) => ["text", "tool_use"].includes(type))
      .map(({ type, text, name, input }) =>
        type === "text" ? { text } : { functionCall: { name, args: input } },
      );
    const tokens = blocks.find(({ type }) => type === "fills")?.tokens ?? 10;
    yield {
      candidates: [{ index: 0, content: { role: "model", parts }, finishReason: reasonIn(blocks) ?? "STOP" }],
      usageMetadata: { promptTokenCount: tokens, candidatesTokenCount: 10, totalTokenCount: tokens + 10 },
    };
  },
};
