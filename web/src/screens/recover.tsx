// Becoming an owner with the recovery key. Loaded on demand.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { recover } from "../client/enrol.ts";
import { Button, Problem } from "../parts/controls.tsx";
import { Field, Form } from "../parts/forms.tsx";
import { useTask } from "../parts/hooks.ts";
import { LonePage } from "../parts/lone-page.tsx";
import { platform } from "../shell/browser.ts";
import { home } from "../shell/route.ts";
import { defaultName, enter, MAX_NAME_CHARS } from "./joining.ts";

export function Recover({ onBack }: { onBack(): void }): JSX.Element {
  const [relay, setRelay] = useState(home);
  const [key, setKey] = useState("");
  const [name, setName] = useState(defaultName);
  const task = useTask();
  const submit = () =>
    task.run(async () =>
      enter(await recover(platform, relay.trim() || home(), key, name.trim() || defaultName())),
    );
  return (
    <LonePage title="Recover your fleet">
      <p class="lead">
        The key that <code>agent-bridge setup</code> printed makes this device an owner. It is used once here,
        and not kept.
      </p>
      <Form onSubmit={submit}>
        <Field label="Recovery key" literal placeholder="beckon-recovery.…" value={key} onInput={setKey} />
        <Field label="Relay" literal placeholder={home()} value={relay} onInput={setRelay} />
        <Field label="Name of this device" maxLength={MAX_NAME_CHARS} value={name} onInput={setName} />
        <Problem text={task.error} />
        <Button submit kind="primary" disabled={task.busy}>
          Recover
        </Button>
      </Form>
      <Button kind="quiet" onClick={onBack}>
        Use a link instead
      </Button>
    </LonePage>
  );
}
