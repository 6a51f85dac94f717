// A wait that only the terminal can end.
import { spelled } from "../../parts/text.tsx";
import type { AskOf, RequestKind } from "../kind.ts";

export const notice: RequestKind<AskOf<"notice">> = {
  wants: () => "Needs a look",
  View: ({ ask }) => <p class="prose">{spelled(ask.text)}</p>,
};
