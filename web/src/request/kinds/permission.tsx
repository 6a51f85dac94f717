// A tool call that waits to be allowed.
import type { Input } from "../../wire/index.ts";
import { Extra } from "../extra.tsx";
import { InputView } from "../input.tsx";
import { type AskOf, DENIAL, type RequestKind, unsentReason } from "../kind.ts";

const WANTS: Record<Input["type"], string> = {
  command: "Run a command",
  edit: "Edit a file",
  write: "Write a file",
  patch: "Apply a patch",
  url: "Fetch a page",
  arguments: "Use a tool",
};

export const permission: RequestKind<AskOf<"permission">> = {
  wants: ({ input }) => (input.type === "write" && input.overwrites ? "Overwrite a file" : WANTS[input.type]),
  tool: (ask) => ask.tool,
  View: ({ ask }) => (
    <>
      <InputView input={ask.input} />
      <Extra text={ask.extra} />
    </>
  ),
  answering: {
    ...DENIAL,
    consentLabel: "Allow",
    consent: (_ask, _draft, hasReason) => ({
      consent: { type: "allow", rule: null },
      caveat: unsentReason(hasReason),
    }),
    rules: (ask) => ask.rules,
  },
};
