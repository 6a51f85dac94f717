// Every kind of request. One that the protocol has and this list lacks fails the build.
import type { Ask } from "../wire/index.ts";
import type { AskOf, RequestKind } from "./kind.ts";
import { notice } from "./kinds/notice.tsx";
import { permission } from "./kinds/permission.tsx";
import { plan } from "./kinds/plan.tsx";
import { questions } from "./kinds/questions.tsx";

const KINDS: { [Type in Ask["type"]]: RequestKind<AskOf<Type>> } = { permission, questions, plan, notice };

/** Whatever it gives must be called with this same `ask`. */
export const kindOf = (ask: Ask): RequestKind<Ask> => KINDS[ask.type] as RequestKind<Ask>;
