// What a link is good for, in words, before anything is spent or installed for it. Loaded on demand.
import { lookUp } from "../client/enrol.ts";
import { parseLink } from "../client/link.ts";
import { codeOf, explain, Refusal } from "../client/trouble.ts";
import { grantWords, ROLES } from "../model/roles.ts";
import { platform } from "../shell/browser.ts";

export interface Standing {
  relay?: string;
  /** Its name and what it may do, once the relay has shown that the link is open. */
  role?: [string, string];
  problem?: string;
  /** The problem is the link's own, so trying again will not help. */
  isDead?: boolean;
}

/** Tells what the link itself says, and then what its relay does. */
export async function follow(link: string, tell: (standing: Standing) => void): Promise<void> {
  let relay: string | undefined;
  try {
    relay = parseLink(link).relay.replace(/^https?:\/\//i, "");
    tell({ relay });
    const grant = await lookUp(platform, link);
    if (grant.type === "device") tell({ relay, role: [grantWords(grant), ROLES[grant.role][1]] });
  } catch (error) {
    const mayPass =
      error instanceof Refusal || ["unreachable", "version", "conflict"].includes(codeOf(error) ?? "");
    tell({ relay, problem: explain(error), isDead: !mayPass });
  }
}
