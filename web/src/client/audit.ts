// The audit record, with every signature checked here.

import type { Audit, Choice, Records, Record as SignedRecord, StoredRecord } from "../wire/index.ts";
import { AUDIT, ORDER, RECORD, TERMS } from "../wire/records.ts";
import { parseAsk, plainCommand } from "./ask.ts";
import { digestOf } from "./bytes.ts";
import type { Device } from "./device.ts";
import type { Fleet } from "./fleet.ts";
import { verify } from "./signed.ts";

export interface Checked extends Omit<SignedRecord, "audit"> {
  host: string;
  hostName: string;
  /** Who answered, and whose the host was, where the fleet names people. */
  person?: string;
  hostPerson?: string;
  audit: Audit;
  /** `both`: the device's own signature bears out the host's. `disputed`: the host names a device, and it does not. */
  proof: "host" | "both" | "disputed";
  signed: StoredRecord;
  /** The later records that `audit` takes account of, oldest first. */
  sequels?: Checked[];
}

export interface Batch {
  /** As they were signed: a record's sequels may be in any batch. */
  records: Checked[];
  sequels: Checked[];
  /** How many were left out, as forged or unreadable. */
  rejected: number;
  before: string | null;
  /** No older one reached the relay after this time. */
  backTo?: number;
}

export async function fetchRecords(device: Device, cursor: string | null, limit?: number): Promise<Batch> {
  const query = `before=${encodeURIComponent(cursor ?? "")}${limit ? `&limit=${limit}` : ""}`;
  const page = await device.api.call<Records>("GET", `records?${query}`);
  const stored = [...page.records, ...(page.sequels ?? [])];
  const checked = await Promise.all(stored.map((one) => check(device.fleet, one).catch(() => undefined)));
  const good = checked.filter((record) => record !== undefined);
  return {
    // Which is which goes by what the host signed, not by the relay's two lists.
    records: good.filter(({ follows }) => !follows),
    sequels: good.filter(({ follows }) => follows),
    rejected: stored.length - good.length + (page.unreadable ?? 0),
    before: page.before,
    backTo: page.back_to,
  };
}

export async function check(fleet: Fleet, signed: StoredRecord): Promise<Checked> {
  const { host } = signed;
  const { keys, name, invite } = await fleet.identify(host, signed.pass, { evenRemoved: true });
  const record = await verify(RECORD, signed.record, keys, fleet.roster.fleet);
  const audit = await fleet.reader.open(AUDIT, record.audit, host);
  const { outcome, answer } = audit;
  const bornOut = async () => {
    if (outcome.type === "standing") return isApproved(fleet, outcome, host, audit);
    const device = outcome.type === "answered" ? fleet.roster.joined.get(outcome.device) : undefined;
    if (outcome.type !== "answered" || device?.grant.type !== "device" || !answer) return false;
    const { act, ...order } = await verify(ORDER, answer, device.keys, fleet.roster.fleet);
    if (order.host !== host) return false;
    // A stop refuses whatever its run was asking.
    if (act.type === "stop") return order.run === record.run && outcome.choice.type === "deny";
    if (act.type !== "answer" || act.request !== record.request) return false;
    // A masked input was answered by its exact text, which is not kept.
    const sawIt = audit.masked || act.digest === (await digestOf(audit.ask));
    return sawIt && isSameChoice(act.choice, outcome.choice);
  };
  // A host keeps no signed answer whose typed text held a secret. An Allow has no such text.
  const unsigned =
    outcome.type === "answered"
      ? !answer && ["deny", "reply"].includes(outcome.choice.type)
      : outcome.type !== "standing";
  const proof = unsigned ? "host" : (await bornOut().catch(() => false)) ? "both" : "disputed";
  const personOf = (id: string) => {
    const person = fleet.roster.personOf(id, record.at);
    return person && fleet.personName(person);
  };
  const person = "device" in outcome ? personOf(outcome.device) : undefined;
  return {
    ...record,
    host,
    hostName: name,
    person,
    hostPerson: personOf(invite ?? host),
    audit,
    proof,
    signed,
  };
}

/** The host records only the parts of a denial that the agent heard. */
function isSameChoice(signed: Choice, told: Choice): boolean {
  if (signed.type === "deny" && told.type === "deny")
    return (!told.reason || told.reason === signed.reason) && (signed.end_turn || !told.end_turn);
  const fields = ["type", "rule", "answers", "mode"];
  return JSON.stringify(signed, fields) === JSON.stringify(told, fields);
}

/** Whether that device signed a standing approval of this very command, on this host. */
async function isApproved(
  fleet: Fleet,
  used: { device: string; approval: string },
  host: string,
  audit: Audit,
): Promise<boolean> {
  const approval = fleet.roster.approvals.get(used.approval);
  if (approval?.by !== used.device || !approval.hosts.includes(host) || audit.masked) return false;
  const { site, command } = await fleet.reader.open(TERMS, approval.terms, approval.by);
  return site === audit.site && command === plainCommand(parseAsk(audit.ask));
}
