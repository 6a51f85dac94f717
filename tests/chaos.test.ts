// Rounds of requests through the real binaries, each with one fault at a random moment.
// BECKON_CHAOS=SEED:REQUESTS plays others and more; the requests are shared between the two databases.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { fetchRecords } from "../web/src/client/audit.ts";
import { Dice } from "./chaos/dice.ts";
import { faultsOf, startFleet } from "./chaos/faults.ts";
import { ALLOW } from "./harness/device.ts";
import { bash } from "./harness/model.ts";
import { Scope } from "./harness/scope.ts";
import { later, until } from "./harness/wait.ts";

const AGENTS = 5;
/** By default, each of the eleven faults strikes on PostgreSQL, and those that can on SQLite. */
const [SEED, REQUESTS] = (process.env.BECKON_CHAOS ?? `1:${2 * 11 * AGENTS}`).split(":").map(Number);
assert.ok(REQUESTS > 0, "BECKON_CHAOS takes SEED:REQUESTS, such as 7:1000");
/** An impatient person taps again, so answers are repeated as well as lost. */
const TAP_AGAIN_MS = 400;
/** What each of the two phones answers. */
const PLANS = [
  ["allow"],
  ["deny"],
  ["allow", "allow"],
  ["allow", "deny"],
  ["deny", "allow"],
  ["deny", "deny"],
];
/** A request's hook starts, its card is tapped, and its hook ends. */
const STEPS = 3;

/** Asks once, and taps until the hook ends. Gives what the agent was told, what was sent and what was taken. */
async function attempt({ phones }, round, agent, command, plan) {
  const hook = await agent.block(bash(command));
  round.hooks.push(hook);
  round.step();
  const seen = { command, sent: [], taken: [], takers: new Set(), ids: new Set(), fault: round.fault };
  const tapped = plan.map(() => 0);
  const tap = (kind, index) => {
    const phone = phones[index];
    const isOurs = ({ ask, terminal_only }) => ask.includes(`"${command}"`) && !terminal_only;
    const run = phone.runs.find(({ card }) => card.requests.some(isOurs));
    if (!run || Date.now() - tapped[index] < TAP_AGAIN_MS) return;
    if (seen.sent.length === 0) round.step();
    tapped[index] = Date.now();
    const request = run.card.requests.find(isOurs);
    const reason = `No to ${command}`;
    const choice = kind === "allow" ? ALLOW : { type: "deny", reason, end_turn: false };
    seen.ids.add(request.id);
    seen.sent.push(kind);
    // One phone's repeats are the same order, so one verdict ends all that are waiting.
    const noted = ({ type }) => type === "done" && seen.takers.add(index) && seen.taken.push(kind);
    // A tap that is lost settles nothing.
    phone.client.answer(run, request, choice).then(noted, () => {});
  };
  const isOver = () => {
    if (!hook.result) plan.forEach(tap);
    return hook.result;
  };
  const { stdout } = await until(`\`${command}\` is answered (${round.fault.name})`, isOver, {
    seen: () => JSON.stringify([seen, phones.map(({ client }) => client.status)]),
  });
  round.step();
  seen.decision = stdout.trim() ? JSON.parse(stdout).hookSpecificOutput.decision : undefined;
  await agent.report("Stop");
  await agent.report("UserPromptSubmit", { prompt: agent.name });
  return seen;
}

/** A request whose hook died is left to the terminal. The agent then asks anew, and that must get through. */
async function request(fleet, round, agent, number, plan) {
  const first = await attempt(fleet, round, agent, `make deploy-${number}`, plan);
  if (first.decision) return [first];
  assert.ok(round.fault.endsHooks, `${first.command} was lost (${round.fault.name})`);
  await round.struck;
  const second = await attempt(fleet, round, agent, `make deploy-${number}-again`, plan);
  assert.ok(second.decision, `${second.command} was lost after the fault (${round.fault.name})`);
  return [first, second];
}

async function playRound(fleet, agents, fault, dice, first) {
  await fault.prepare?.();
  const moment = later();
  let stepsLeft = 1 + dice.below(AGENTS * STEPS - 1);
  const step = () => --stepsLeft === 0 && moment.resolve(undefined);
  const round = { fault, step, hooks: [], daemon: (await fleet.host.status()).pid };
  const jitter = dice.below(40);
  round.struck = moment.promise.then(() => sleep(jitter)).then(() => fault.strike(round));
  const asked = agents.map((agent, index) => request(fleet, round, agent, first + index, dice.pick(PLANS)));
  const [mend, ...attempts] = await Promise.all([round.struck, ...asked]);
  mend?.();
  return attempts.flat();
}

async function allRecords({ client }) {
  const all = [];
  let cursor = null;
  do {
    const { records, rejected, before } = await fetchRecords(client, cursor);
    assert.equal(rejected, 0);
    all.push(...records);
    cursor = before;
  } while (cursor);
  return all;
}

/** Every phone shows the runs that the host has, in the same states. */
function allAgree({ host, phones, deaf }) {
  const byRun = (runs) => Object.fromEntries(runs.map((run) => [run.run ?? run.id, run.state]));
  const views = async () => [await host.runs(), ...[...phones, deaf].map(({ runs }) => runs)].map(byRun);
  const agree = async () => (await views()).every((view, _, [truth]) => isDeepStrictEqual(view, truth));
  return until("every phone agrees with the host", agree, {
    seen: async () => JSON.stringify(await views()),
  });
}

describe("under faults, no request is lost, answered twice or allowed unasked", { concurrency: 2 }, () => {
  for (const database of ["SQLite", "PostgreSQL"]) {
    test(database, async (t) => {
      const dice = new Dice(`${SEED} ${database}`);
      const fleet = await startFleet(new Scope(t), { postgres: database === "PostgreSQL", seed: SEED });
      const agents = await Promise.all(
        Array.from({ length: AGENTS }, (_, n) => fleet.host.standIn(`Job ${n}`)),
      );
      const faults = dice.deal(faultsOf(fleet));
      const attempts = [];
      for (let first = 0; first < REQUESTS / 2; first += AGENTS) {
        attempts.push(...(await playRound(fleet, agents, faults.next().value, dice, first)));
      }
      fleet.deaf.client.start();
      await allAgree(fleet);

      const answered = attempts.filter(({ decision }) => decision);
      const recordsOf = ({ ids }, records) => records.filter(({ request }) => ids.has(request));
      const owed = (records) => answered.filter((one) => recordsOf(one, records).length === 0);
      let records = [];
      const areStored = async () => {
        records = await allRecords(fleet.phones[0]);
        return owed(records).length === 0;
      };
      await until("every answer is in the audit record", areStored, {
        seen: () => JSON.stringify(owed(records)),
      });

      for (const one of attempts) {
        const { command, decision, sent, taken, takers, ids } = one;
        const story = JSON.stringify(one);
        assert.ok(ids.size <= 1 && takers.size <= 1, `answered twice: ${story}`);
        if (!decision) continue;
        assert.ok(sent.includes(decision.behavior), `nobody gave this answer: ${story}`);
        assert.equal(taken[0] ?? decision.behavior, decision.behavior, `a phone was misled: ${story}`);
        if (decision.behavior === "deny") assert.equal(decision.message, `No to ${command}`);
        for (const { audit, proof } of recordsOf(one, records)) {
          assert.deepEqual([audit.outcome.choice?.type, proof], [decision.behavior, "both"], story);
        }
      }
      t.diagnostic(
        `${answered.length} answered, ${attempts.length - answered.length} first left to the terminal`,
      );
    });
  }
});
