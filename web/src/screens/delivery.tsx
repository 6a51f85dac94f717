// Whether pages reach this device and the others, and the way to mend it.
import type { JSX } from "preact";
import { explain, Refusal } from "../client/trouble.ts";
import { isFailing } from "../model/outlook.ts";
import { visible } from "../model/visible.ts";
import { Button, Note, Problem } from "../parts/controls.tsx";
import { useTask } from "../parts/hooks.ts";
import { pushing, resubscribeAndTest, turnOffPaging, turnOnPaging } from "../shell/paging.ts";
import { outlook } from "../shell/scope.ts";
import { complain, device, memberName, say } from "../shell/state.ts";
import type { Delivery } from "../wire/index.ts";
import "../shell/later-styles.ts";

/** Why pages do not reach a device that has turned them on. */
export function failureWords(delivery?: Delivery): string {
  switch (delivery?.type) {
    case "refused": {
      const reason = new Refusal({ code: "other", message: String(delivery.reason), head: null });
      return `Its push service refuses them. ${visible(explain(reason))}`;
    }
    case "unreachable":
      return "The relay cannot reach its push service. The relay's operator should check its outbound network.";
    case "unconfirmed":
      return "Several were sent, and it confirmed none. It may be switched off, or its subscription may have died.";
    default:
      return "The relay does not say why.";
  }
}

const ownDelivery = (): Delivery | undefined => device().deliveries.get(device().id);

/** Notifications are on here, and yet the relay finds that they do not arrive. */
export const isUnreached = (): boolean => pushing.value.state === "on" && isFailing(ownDelivery());

export function pushingWords(): string {
  const now = pushing.value;
  switch (now.state) {
    case "on":
      if (isUnreached()) return `Pages do not reach this device. ${failureWords(ownDelivery())}`;
      // The relay has dropped its subscription, and a new one is on its way.
      if (ownDelivery()?.type === "off") return "Checking…";
      return "This device is paged when an agent needs you.";
    case "checking":
      return "Checking…";
    case "unsupported":
      return "This browser cannot show notifications. On an iPhone or iPad, add Beckon to the Home Screen and pair it there.";
    case "blocked":
      return "Notifications are blocked. Allow them in the browser's settings for this site.";
    case "failed":
      return `Notifications could not be set up. ${visible(now.why)}`;
    default:
      return "Get a notification when an agent needs you.";
  }
}

/** The button that gets this device paged, if it is not. */
export function Mend(): JSX.Element | null {
  const task = useTask();
  const resubscribe = async () => {
    if (await resubscribeAndTest(device())) say("Subscribed anew. A test page should arrive in a moment.");
  };
  if (isUnreached() || task.busy || task.error) {
    return (
      <>
        <Button kind="primary" disabled={task.busy} onClick={() => task.run(resubscribe)}>
          Subscribe anew and test
        </Button>
        <Problem text={task.error} />
      </>
    );
  }
  if (!["unasked", "off", "failed"].includes(pushing.value.state)) return null;
  return (
    <Button kind="primary" onClick={() => turnOnPaging(device()).catch(complain)}>
      Turn on notifications
    </Button>
  );
}

/** What is amiss for the fleet as a whole. */
export function audienceWords(): string | undefined {
  const { audience } = device();
  if (audience?.pageable === 0) return "No device can be paged.";
  if (audience?.trouble === "only_viewers") return "Only viewers are paged, and they cannot answer.";
  return audience?.trouble && "No owner or approver can be paged.";
}

export function PagingAdvice(): JSX.Element {
  const self = device();
  const { state } = pushing.value;
  const nobody = audienceWords();
  const others = outlook.value.unreached.filter((id) => id !== self.id);
  const isOwnFault = isUnreached() || ["unasked", "blocked", "failed"].includes(state);
  return (
    <>
      {state !== "checking" && (nobody || isOwnFault) && (
        <Note icon="bell" tone={nobody || isUnreached() ? "warn" : ""}>
          {nobody && <b>{nobody} </b>}
          {self.audience?.trouble === "only_viewers" &&
            "Turn on notifications on an owner's or approver's device. "}
          {(state !== "on" || isUnreached()) && pushingWords()}
          <Mend />
          {state === "blocked" && !nobody && (
            <Button onClick={() => turnOffPaging(self).catch(complain)}>Do without them here</Button>
          )}
        </Note>
      )}
      {others.map((id) => (
        <Note key={id} icon="bell" tone="warn">
          <b>Pages do not reach {memberName(id)}.</b> {failureWords(self.deliveries.get(id))} Open Beckon
          there and subscribe anew, or have an owner remove it under Members.
        </Note>
      ))}
    </>
  );
}
