// The secrets that people paste: `RELAY/#beckon-KIND.TOKEN`, and the recovery key.
import type { Digest, FleetId } from "../wire/index.ts";
import { type Bytes, concat, decode, encode } from "./bytes.ts";
import { Trouble } from "./trouble.ts";

const RECOVERY = "beckon-recovery.";

export interface InviteLink {
  fleet: FleetId;
  /** The inviter's head. */
  entry: Digest;
  seed: Bytes;
  /** Whether it is for a device, rather than a host. */
  device: boolean;
}

export const damaged = (): Trouble =>
  new Trouble("damaged", "that link is cut short or mistyped; copy it again, whole");

export function linkUrl(relay: string, { fleet, entry, seed, device }: InviteLink): string {
  return `${relay}/#beckon-${device ? "device" : "host"}.${encode(concat(decode(fleet), decode(entry), seed))}`;
}

/** Quotes, brackets, the line breaks of a wrapped terminal and the command before it are forgiven. */
export function parseLink(pasted: string): { relay: string; link: InviteLink } {
  const text = asPasted(pasted.replace(/^\s*agent-bridge +(init|join) /, ""));
  if (text.startsWith(RECOVERY))
    throw new Trouble("not_a_link", "that is the recovery key; paste a link, or tap “Use the recovery key”");
  const [, relay, kind, token] = text.match(/^(https?:\/\/[^#]*)#beckon-([^.]*)\.?(.*)$/i) ?? [];
  if (!relay)
    throw new Trouble("not_a_link", "that is not a Beckon link; paste the whole link, from http to its end");
  if (kind === "init") {
    throw new Trouble(
      "not_a_link",
      "that link makes a fleet; run `agent-bridge init` with it on your computer",
    );
  }
  const [fleet, entry, seed] = partsOf(token ?? "", 3);
  if (!fleet || !entry || !seed || (kind !== "device" && kind !== "host")) throw damaged();
  const link = { fleet: encode(fleet), entry: encode(entry), seed, device: kind === "device" };
  return { relay: withoutSlash(relay), link };
}

export function parseRecoveryKey(pasted: string): { fleet: FleetId; seed: Bytes } {
  const text = asPasted(pasted);
  const [fleet, seed] = text.startsWith(RECOVERY) ? partsOf(text.slice(RECOVERY.length), 2) : [];
  if (fleet && seed) return { fleet: encode(fleet), seed };
  throw new Trouble(
    "not_a_recovery_key",
    `that is not a recovery key; it starts with ${RECOVERY} and was printed by \`agent-bridge init\``,
  );
}

export const namesThisMachine = (url: string): boolean =>
  /^((.+\.)?localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(url).hostname);

export const withoutSlash = (url: string): string => url.replace(/(?<!\/)\/+$/, "");

/** A token's 32-byte parts, or none unless there are exactly `count`. */
function partsOf(token: string, count: number): Bytes[] {
  try {
    const bytes = decode(token);
    if (bytes.length !== 32 * count) return [];
    return Array.from({ length: count }, (_, part) => bytes.slice(32 * part, 32 * part + 32));
  } catch {
    return [];
  }
}

const asPasted = (text: string): string =>
  text.replace(/\s/g, "").replace(/^["'`<>“”.]+|["'`<>“”.]{1,8}$/g, "");
