// Replacing the recovery key. The new one takes effect only once the person says that it is saved.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { currentRecoveryKey, replaceRecoveryKey } from "../client/enrol.ts";
import type { Keyring } from "../client/keys.ts";
import { recoveryKeyText } from "../client/link.ts";
import { newSeed } from "../client/seed.ts";
import { Button, Option, Problem } from "../parts/controls.tsx";
import { Field, Form, Sheet } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { device, say } from "../shell/state.ts";

interface Replacement {
  old: Keyring;
  fresh: Keyring;
  text: string;
}

export function ReplaceRecoveryKey({ onClose }: { onClose(): void }): JSX.Element {
  const [typed, setTyped] = useState("");
  const [replacement, setReplacement] = useState<Replacement>();
  const task = useTask();
  const prepare = () =>
    task.run(async () => {
      const old = await currentRecoveryKey(device(), typed);
      const { seed, keyring } = await newSeed();
      setReplacement({ old, fresh: keyring, text: recoveryKeyText(device().fleet.roster.fleet, seed) });
    });
  return (
    <Sheet title="Replace the recovery key" onClose={onClose}>
      {replacement ? (
        <Confirm {...replacement} onDone={onClose} />
      ) : (
        <Form onSubmit={prepare}>
          <p class="caption">It takes the current key, so that a stolen device cannot lock you out.</p>
          <Field
            label="Current recovery key"
            literal
            placeholder="beckon-recovery.…"
            value={typed}
            onInput={setTyped}
          />
          <Problem text={task.error} />
          <Button submit kind="primary" disabled={task.busy}>
            Make a new key
          </Button>
        </Form>
      )}
    </Sheet>
  );
}

function Confirm({ old, fresh, text, onDone }: Replacement & { onDone(): void }): JSX.Element {
  const [copied, setCopied] = useState(false);
  const [isSaved, setSaved] = useState(false);
  const task = useTask();
  const replace = () =>
    task.run(async () => {
      await replaceRecoveryKey(device(), old, fresh);
      say("Replaced the recovery key.");
      onDone();
    });
  return (
    <>
      <p>
        Save this key in a password manager. It is shown only now. Keep the old one until this one is in
        force.
      </p>
      <pre class="exact secret">{text}</pre>
      <Button onClick={() => task.run(() => navigator.clipboard.writeText(text).then(() => setCopied(true)))}>
        {copied ? "Copied" : "Copy"}
      </Button>
      <Option label="I have saved the new key" checked={isSaved} onChange={setSaved} />
      <Problem text={task.error} />
      <Button kind="danger" disabled={!isSaved || task.busy} onClick={replace}>
        Replace the old key
      </Button>
    </>
  );
}
