// A made-up fleet with something of everything, for the accessibility test and for screenshots.
import { command, permission } from "./scripted-host.ts";

const ago = (minutes) => Date.now() - minutes * 60_000;

export const QUESTIONS = {
  type: "questions",
  questions: [
    {
      ...{
        text: "Which database should the queue use?",
        header: "Storage",
        multiple: false,
        free_text: true,
      },
      options: [
        { label: "PostgreSQL", description: "Already in production" },
        { label: "Redis", description: "Faster, but one more service" },
      ],
    },
    {
      ...{ text: "Which checks should run first?", header: "Checks", multiple: true, free_text: true },
      options: ["Lint", "Types, strict", "Tests"].map((label) => ({ label, description: null })),
    },
  ],
};

export const plan = (markdown) => ({
  ...{ type: "plan", markdown, extra: null },
  modes: [
    { id: "default", label: "Ask before each edit" },
    { id: "acceptEdits", label: "Accept edits" },
  ],
});

export const RULES = [
  { text: "Always allow Bash(npm run *)", saved_in: ".claude/settings.local.json", changes_mode: false },
  { text: "Accept all edits", saved_in: "this session only", changes_mode: true },
];

const PLAN = `# Move search to an index

Queries scan the **whole** table today.

1. Add a \`tsvector\` column, and fill it in batches
2. Switch reads behind a flag

| Step | Risk |
| --- | --- |
| Backfill | Low |
| Switch | Medium |
`;

const tool = (name, detail) => ({ tool: { name, detail, since: ago(0.4) } });

/** Runs in every state, two of them blocked. Gives the one whose page has the most on it. */
export async function everyState(laptop, server) {
  const checkout = await laptop.run("Fix the flaky checkout test", { branch: "fix/checkout" });
  await laptop.ask(
    checkout,
    command("npm run test -- checkout --repeat 20", "Repeat the suite to confirm the fix", { rules: RULES }),
    { since: ago(4) },
  );
  const limits = await server.run("Add rate limits", { project: "api", branch: "rate-limits" });
  const edit = {
    old: "app.use(auth);\napp.use(routes);",
    new: "app.use(auth);\napp.use(limit({ perMinute: 600 }));\napp.use(routes);",
    all: false,
  };
  await server.ask(limits, permission("Edit", { type: "edit", path: "src/server.ts", edits: [edit] }), {
    since: ago(1),
  });

  const piece = (kind, description, minutes, more) => ({
    kind,
    description,
    since: ago(minutes),
    already_running: false,
    unverified: false,
    ...more,
  });
  const busy = await server.run("Migrate orders to the new schema", {
    ...{ project: "api", branch: "orders-v2", cwd: "/srv/api", since: ago(12), mode: "acceptEdits" },
    ...{
      steerable: true,
      stoppable: true,
      switches: ["auto_approve"],
      last_message: "The backfill is running. I will check the row counts when it ends.",
    },
    timeline: [
      { at: ago(31), text: "Started" },
      { at: ago(14), text: "Asked: Bash: make migrate" },
      { at: ago(12), text: "Allowed" },
    ],
    live: {
      ...tool("Bash", "make backfill"),
      background_count: 2,
      background: [
        piece("shell", "npm run dev", 25, { already_running: true }),
        piece("subagent", "Check the callers of Order.total", 3),
      ],
      lately_ended: [
        {
          kind: "shell",
          description: "make lint",
          at: ago(2),
          evidence: "Claude Code said that it completed",
        },
      ],
      ticks: Array.from({ length: 30 }, (_, at) => ({
        at: ago(15 - at / 2),
        bytes: at * 2100,
        delta: at % 9 > 6 ? 0 : ((at * 37) % 23) * 190 + 60,
      })),
    },
  });
  await server.run("Check the indexes", {
    project: "api",
    branch: "orders-v2",
    parent: busy.id,
    since: ago(3),
    live: tool("Grep", "CREATE INDEX"),
  });
  await laptop.run("Redesign the cart drawer", {
    branch: "cart",
    since: ago(7),
    live: tool("Edit", "src/cart/Drawer.tsx"),
  });
  await laptop.run("Write the release notes", {
    project: "docs",
    state: "idle",
    since: ago(9),
    last_message: "The notes are ready for review.",
  });
  await laptop.run("Upgrade the bundler", { state: "done", since: ago(48), exit: { type: "code", code: 0 } });
  return busy;
}

/** The other kinds of request, and the other ways for a run to go wrong. */
export async function everyRequest(host) {
  const ask = async (name, ...request) => host.ask(await host.run(name), ...request);
  await ask("Design the job queue", QUESTIONS);
  await ask("Speed up search", plan(PLAN));
  await ask(
    "Deploy the preview",
    command("curl -H 'Authorization: Bearer [redacted]' https://example.com/deploy"),
    { exact: command("curl -H 'Authorization: Bearer abc' https://example.com/deploy") },
  );
  await ask(
    "Read the changelog",
    permission(
      "WebFetch",
      { type: "url", url: "https://example.com/changelog" },
      { extra: '{\n  "prompt": "What changed?"\n}' },
    ),
    { subagent: "Explore", hides_dialog: true },
  );
  await ask("Tidy up", command("rm -rf build\u202e/tmp\u200b"));
  await ask(
    "Add a config",
    permission("Write", {
      type: "write",
      path: "config/app.toml",
      content: '[server]\nport = 8080\n\nlog = "info"\n',
    }),
  );
  await ask("Port the importer", {
    type: "notice",
    text: "You've hit your 5-hour limit · resets 7:10am (UTC)",
  });
  await host.run("Nightly benchmark", {
    state: "stalled",
    since: ago(6),
    trouble: "alive, 39 bytes, nothing for 6 min",
  });
  await host.run("Build the image", { state: "done", since: ago(20), exit: { type: "code", code: 137 } });
}

/** Two weeks of settled requests. */
export async function history(host) {
  const titles = ["npm test", "git push", "npm test", "make migrate", "cargo build"];
  for (const [index, project] of ["shop", "api", "docs"].entries()) {
    const run = await host.run(`Earlier work on ${project}`, { project });
    for (let day = 13 - index; day >= 0; day -= index + 1) {
      const at = ago(day * 1440 + 30 + index * 20);
      const request = await host.ask(run, command(titles[(day + index) % 5]), {
        since: at - (((day * 7) % 11) + 1) * 50_000,
      });
      await host.settle(run, request, { type: "terminal", allowed: day % 6 !== 1 }, { at });
    }
    host.runs.delete(run.id);
  }
  host.sync();
}
