// The secrets that people paste: `RELAY/#beckon-KIND.TOKEN`, and the recovery key.
import type { Digest, FleetId } from "../wire/index.ts";
import { type Bytes, concat, decode, encode } from "./bytes.ts";
import { clean, splitAt, token } from "./pasted.ts";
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

/** The link may stand among other text, wrapped, quoted or escaped. */
export function parseLink(pasted: string): { relay: string; link: InviteLink } {
  const text = clean(pasted);
  for (const kind of ["device", "host"]) {
    for (const { before, after } of splitAt(text, `#beckon-${kind}.`)) {
      const relay = relayAtEndOf(before);
      const [fleet, entry, seed] = token(after, 3);
      if (relay && fleet && entry && seed)
        return {
          relay,
          link: { fleet: encode(fleet), entry: encode(entry), seed, device: kind === "device" },
        };
    }
  }
  if (splitAt(text, RECOVERY).length > 0)
    throw new Trouble("not_a_link", "that is the recovery key; paste a link, or tap “Use the recovery key”");
  if (splitAt(text, "#beckon-init.").length > 0)
    throw new Trouble(
      "not_a_link",
      "that link makes a fleet; run `agent-bridge init` with it on your computer",
    );
  if (splitAt(text, "#beckon").some(({ before }) => relayAtEndOf(before))) throw damaged();
  throw new Trouble("not_a_link", "that is not a Beckon link; paste the whole link, from http to its end");
}

/** The last address in the text, without the query that a tracker may have added. */
function relayAtEndOf(text: string): string | undefined {
  const last = [...text.matchAll(/https?:\/\//gi)].at(-1);
  return last && withoutSlash(text.slice(last.index).replace(/[?#].*/, ""));
}

export const recoveryKeyText = (fleet: FleetId, seed: Bytes): string =>
  RECOVERY + encode(concat(decode(fleet), seed));

export const damagedRecoveryKey = (): Trouble =>
  new Trouble(
    "damaged_recovery_key",
    "that is not a recovery key as it stands: it is cut short or mistyped; copy it again, whole",
  );

export function parseRecoveryKey(pasted: string): { fleet: FleetId; seed: Bytes } {
  const place = splitAt(clean(pasted), RECOVERY).at(-1);
  if (!place) {
    throw new Trouble(
      "not_a_recovery_key",
      `that is not a recovery key; it starts with ${RECOVERY} and was printed by \`agent-bridge init\``,
    );
  }
  const [fleet, seed] = token(place.after, 2);
  if (!fleet || !seed) throw damagedRecoveryKey();
  return { fleet: encode(fleet), seed };
}

/** A relay's address as a person types it, in the form that is stored. Without a scheme it is HTTPS. */
export function relayUrl(typed: string): string {
  const text = typed.trim();
  try {
    const { protocol, origin, pathname } = new URL(text.includes("://") ? text : `https://${text}`);
    if (/^https?:$/.test(protocol) && !/^[./]|\s/.test(text)) return withoutSlash(origin + pathname);
  } catch {
    // Whatever is wrong with it, the advice is the same.
  }
  throw new Trouble(
    "not_an_address",
    "that is not a relay's address; give one such as https://relay.example",
  );
}

export const namesThisMachine = (url: string): boolean =>
  /^https?:\/\/(([^/]+\.)?localhost|127(\.\d+){3}|\[::1\])(:\d+)?\//i.test(url);

const withoutSlash = (url: string): string => url.replace(/(?<!\/)\/+$/, "");
