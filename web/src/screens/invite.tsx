// Making an invite, and showing its link once.

import type { JSX } from "preact";
import { useId, useMemo, useState } from "preact/hooks";
import { encode } from "uqr";
import { installLine } from "../client/builds.ts";
import { invite } from "../client/enrol.ts";
import { namesThisMachine } from "../client/link.ts";
import { isOwner } from "../client/roster.ts";
import { personName } from "../inbox/turn.tsx";
import { ROLES } from "../model/roles.ts";
import { duration } from "../model/words.ts";
import { Button, Note, Option, Problem } from "../parts/controls.tsx";
import { Field, Form, Sheet } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { me } from "../shell/scope.ts";
import { device, memberName } from "../shell/state.ts";
import type { Grant, Role } from "../wire/index.ts";
import { Choices } from "./people.tsx";

const HOUR_MS = 60 * 60_000;
/** A device link reads the whole fleet, so it is short-lived; a sandbox's link sits in a secret store. */
const LIFE_MS: Record<Grant["type"], number> = {
  device: HOUR_MS / 4,
  host: 24 * HOUR_MS,
  hosts: 90 * 24 * HOUR_MS,
};
const SANDBOXES_AT_ONCE = 50;

export type DeviceGrant = Extract<Grant, { type: "device" }>;

export function GrantPicker({
  grant,
  onChange,
}: {
  grant: DeviceGrant;
  onChange(grant: DeviceGrant): void;
}): JSX.Element {
  const id = useId();
  return (
    <>
      <fieldset class="question">
        <legend>
          <small>Role</small>
        </legend>
        {Object.entries(ROLES).map(([role, [label, hint]]) => (
          <Option
            key={role}
            group={id}
            {...{ label, hint }}
            checked={grant.role === role}
            onChange={() => onChange({ ...grant, role: role as Role })}
          />
        ))}
      </fieldset>
      <fieldset class="question">
        <legend>
          <small>With any role</small>
        </legend>
        <Option
          label="Can steer"
          hint="Sends messages to runs and stops them, where the host allows."
          checked={grant.steer}
          onChange={(steer) => onChange({ ...grant, steer })}
        />
      </fieldset>
    </>
  );
}

export function InviteSheet({ kind, onClose }: { kind: "device" | "host"; onClose(): void }): JSX.Element {
  const self = device();
  const owner = isOwner(self.grant);
  const usual: Grant = owner || !self.grant ? { type: "device", role: "approver", steer: false } : self.grant;
  const [grant, setGrant] = useState<Grant>(kind === "host" ? { type: "host" } : usual);
  const [person, setPerson] = useState(me.value);
  const people = [...self.fleet.roster.people.keys()];
  const group = useId();
  const [name, setName] = useState("");
  const [made, setMade] = useState<{ id: string; url: string }>();
  const task = useTask();
  const label = name.trim() || { device: "New device", host: "New host", hosts: "Sandbox" }[grant.type];
  return (
    <Sheet title={`Invite a ${kind}`} onClose={onClose}>
      {made ? (
        <Made {...made} type={grant.type} />
      ) : (
        <Form
          onSubmit={() =>
            task.run(async () => setMade(await invite(device(), grant, label, LIFE_MS[grant.type], person)))
          }
        >
          <Field label="Label" placeholder={label} maxLength={60} value={name} onInput={setName} />
          <p class="caption">
            {grant.type === "hosts"
              ? "Each sandbox goes by this label."
              : `It marks the open invite. The ${kind} gives its own name when it joins.`}
          </p>
          {owner && people.length > 0 && (
            <Choices legend="Whose it is">
              {[...people, ...(kind === "host" ? [undefined] : [])].map((id) => (
                <Option
                  key={id}
                  group={group}
                  label={id ? personName(id) : "The team's"}
                  checked={person === id}
                  onChange={() => setPerson(id)}
                />
              ))}
            </Choices>
          )}
          {!owner ? (
            <p>It will be yours{kind === "device" && ", with the same role as this device"}.</p>
          ) : grant.type === "device" ? (
            <GrantPicker grant={grant} onChange={setGrant} />
          ) : (
            <Option
              label="Reusable, for sandboxes"
              hint={`Up to ${SANDBOXES_AT_ONCE} at a time join with one link.`}
              checked={grant.type === "hosts"}
              onChange={(on) => setGrant(on ? { type: "hosts", cap: SANDBOXES_AT_ONCE } : { type: "host" })}
            />
          )}
          <Problem text={task.error} />
          <Button submit kind="primary" disabled={task.busy}>
            Make the link
          </Button>
        </Form>
      )}
    </Sheet>
  );
}

function Made({ id, url, type }: { id: string; url: string; type: Grant["type"] }): JSX.Element {
  const quoted = `'${url.replaceAll("'", "%27")}'`;
  const [text, how] = {
    device: [url, "Scan this on the new device, or open the link there."],
    host: [`agent-bridge setup ${quoted}`, "Run this on the host yourself, never through an agent."],
    hosts: [`BECKON_JOIN=${quoted} agent-bridge run -- claude`, "Start each sandbox's agent like this."],
  }[type] as [string, string];
  const line = type === "device" ? undefined : installLine(device().fleet.roster, device().api.relay, url);
  const newcomer = [...device().fleet.roster.joined].find(([, member]) => member.invite === id);
  if (newcomer)
    return (
      <Note icon="check" tone="good">
        <b>{memberName(newcomer[0])}</b> has joined.
      </Note>
    );
  return (
    <>
      {namesThisMachine(url) && (
        <Note tone="warn">
          <b>This link works only on the relay's own machine.</b> For any other, give the relay an HTTPS name,
          and invite from that address.
        </Note>
      )}
      {line && (
        <>
          <p>
            This line installs agent-bridge, joins the fleet and adds the hooks. Run it yourself, never
            through an agent.
          </p>
          <Secret text={line} label="Copy the install line" isMain />
          <p class="caption">Where agent-bridge is installed already:</p>
        </>
      )}
      {!line && <p>{how}</p>}
      {type === "device" && <QrCode text={url} />}
      <Secret text={text} label="Copy" isMain={!line} />
      <p class="caption">
        It works {type === "hosts" ? "for" : "once, within"} {duration(LIFE_MS[type])}, and is shown only now.
        Keep it secret while it works.
      </p>
    </>
  );
}

function Secret({ text, label, isMain }: { text: string; label: string; isMain: boolean }): JSX.Element {
  const [copied, setCopied] = useState(false);
  const task = useTask();
  const copy = () => task.run(() => navigator.clipboard.writeText(text).then(() => setCopied(true)));
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <pre class="exact secret" tabIndex={0}>
        {text}
      </pre>
      <Button kind={isMain ? "primary" : undefined} onClick={copy}>
        {copied ? "Copied" : label}
      </Button>
      <Problem text={task.error} />
    </>
  );
}

function QrCode({ text }: { text: string }): JSX.Element {
  const { data, size } = useMemo(() => encode(text, { border: 4 }), [text]);
  const path = data.flatMap((row, y) => row.map((dark, x) => (dark ? `M${x} ${y}h1v1h-1z` : ""))).join("");
  return (
    <svg class="qr" viewBox={`0 0 ${size} ${size}`} role="img" aria-label="QR code of the link">
      <path d={path} />
    </svg>
  );
}
