// Generated from the protocol crate by `cargo test -p beckon-protocol`. Do not edit.

/** A compact JWS whose payload is a T. */
export type Signed<T> = string & { readonly signed?: T };
/** A T as JSON under HPKE, for one key. */
export type Wrapped<T> = string & { readonly wrapped?: T };
/** A T as JSON under a content key, for every device. */
export type Sealed<T> = { epoch: number; key: Wrapped<ContentSecret>; summary_wrap?: Wrapped<ContentSecret>; text: string; readonly sealed?: T };

/**
 * The hash of the roster's first entry.
 */
export type FleetId = string;

/**
 * Whatever signs (a host, a device, an invite, the recovery key): the first 16 bytes of the
 * SHA-256 of its public signing key, in hexadecimal.
 */
export type MemberId = string;

/**
 * Random, and unique on its host. The id that a person gives to a run is sealed in its card.
 */
export type RunId = string;

/**
 * Random. Also names an alert, since a block's alert is its request.
 */
export type RequestId = string;

/**
 * Made by the relay, so that a page sent twice is shown once.
 */
export type PageId = string;

/**
 * A keyed hash of a project's name.
 */
export type ProjectTag = string;

/**
 * A keyed hash of whose limit holds a run.
 */
export type LimitTag = string;

/**
 * Published by a run and replaced once used, so that an order works once.
 */
export type Nonce = string;

/**
 * An agent's own name for one of its subagents.
 */
export type SubagentId = string;

/**
 * SHA-256, in base64url.
 */
export type Digest = string;

/**
 * An uncompressed P-256 point, in base64url.
 */
export type PublicKey = string;

/**
 * The public half of a [`Keyring`].
 */
export type Keys = { 
/**
 * Verifies ES256 signatures.
 */
sign: PublicKey, 
/**
 * Receives HPKE messages.
 */
seal: PublicKey, };

export type Header = { 
/**
 * Always `ES256`.
 */
alg: string, 
/**
 * The payload's purpose.
 */
typ: string, kid: MemberId, 
/**
 * Null only in a roster's first entry, whose hash is the fleet's id.
 */
fleet: FleetId | null, };

/**
 * The 32 bytes of an AES-256-GCM key, in base64url.
 */
export type ContentSecret = string;

/**
 * The 32 bytes of a reading key's scalar, in base64url.
 */
export type ReadingSecret = string;

/**
 * How far a member's roster goes.
 */
export type Head = { len: number, 
/**
 * The last entry's digest.
 */
hash: Digest, };

export type Role = "owner" | "approver" | "viewer";

/**
 * What a member may do, or an invite confers.
 */
export type Grant = { "type": "device", role: Role, steer: boolean, } | { "type": "host" } | { "type": "hosts", cap: number, };

/**
 * A name for people. Its seal's subject is the member or invite that it names.
 */
export type Label = { name: string, };

export type Entry = { 
/**
 * The digest of the entry before; null in the first.
 */
previous: Digest | null, at: number, action: Action, 
/**
 * The public half of the summary key that goes with the reading key in force after this entry. It counts
 * only from an owner or from whoever brings that reading key, and never makes an entry invalid.
 */
summary_key?: PublicKey, };

export type Action = { "type": "found", recovery: Keys, reading: PublicKey, } | { "type": "invite", keys: Keys, grant: Grant, expires: number, label: Sealed<Label>, wrap: Wrapped<ReadingSecret> | null, 
/**
 * Whose the newcomer will be.
 */
person?: PersonId, } | { "type": "join", keys: Keys, label: Sealed<Label>, wrap: Wrapped<ReadingSecret> | null, rotation?: Rotation, } | { "type": "set_role", device: MemberId, role: Role, steer: boolean, } | { "type": "remove", id: MemberId, rotation: Rotation | null, } | { "type": "rekey", rotation: Rotation, } | { "type": "replace_recovery", recovery: Keys, rotation: Rotation, } | { "type": "name", person: PersonId, profile: Profile, } | { "type": "assign", id: MemberId, person: PersonId | null, } | { "type": "cover", cover: Cover | null, } | { "type": "approve", until: number, terms: Sealed<Terms>, permits: { [key in MemberId]: Wrapped<Permit> }, } | { "type": "revoke", approval: Digest, } | { "type": "publish", build: Build, };

/**
 * A new reading key.
 */
export type Rotation = { reading: PublicKey, 
/**
 * The old key, wrapped to the new one, so that history stays readable.
 */
previous: Wrapped<ReadingSecret>, 
/**
 * The new key, for the recovery key and each device. Version 1 also listed its open device invites.
 */
wraps: { [key in MemberId]: Wrapped<ReadingSecret> }, };

/**
 * A host's keys, signed by a reusable invite.
 */
export type Pass = { keys: Keys, };

export type Request = { id: RequestId, since: number, 
/**
 * One redacted line, such as `Bash: cargo test`. It may be shortened, so it is never what is approved.
 */
title: string, 
/**
 * An [`Ask`] as JSON text. A device displays what it parses from this text and puts the digest of
 * this same text in its answer.
 */
ask: string, 
/**
 * Redaction changed `ask`, so only a refusal is taken until the exact text is revealed.
 */
masked: boolean, 
/**
 * The subagent that asks, if it is not the main agent.
 */
subagent: string | null, 
/**
 * The terminal shows no dialog until a device answers or chooses [`Choice::Terminal`].
 */
hides_dialog: boolean, 
/**
 * Why no device can answer, in a sentence. The card then has no buttons.
 */
terminal_only: string | null, 
/**
 * The parts of a denial that the agent would not act on, and that a card must not offer.
 */
ignores?: Array<Ignored>, };

export type Ignored = "reason" | "end_turn" | "reason_at_end_turn";

export type Ask = { "type": "permission", tool: string, input: Input, 
/**
 * Every field of the tool's input that `input` does not show, as indented JSON.
 */
extra: string | null, 
/**
 * The agent's own suggestions.
 */
rules: Array<Rule>, } | { "type": "questions", questions: Array<Question>, 
/**
 * A unified diff that they are about.
 */
diff?: string, } | { "type": "plan", markdown: string, extra: string | null, modes: Array<Mode>, } | { "type": "notice", text: string, };

export type AskKind = "permission" | "questions" | "plan" | "notice";

/**
 * What the agent was seen to do once a request was settled. An [`Outcome`] says only what was answered, and
 * the two differ where the keyboard was a moment earlier than a device.
 */
export type Sequel = { 
/**
 * It ran the tool, took an answer to its question, or began on its plan.
 */
went_ahead: boolean, 
/**
 * After a plan, the permission mode that it really went on in.
 */
mode: string | null, };

export type Input = { "type": "command", command: string, description: string | null, } | { "type": "edit", path: string, edits: Array<Edit>, } | { "type": "write", path: string, content: string, 
/**
 * The file that is there now. Absent for a new file, and from a host that does not look.
 */
overwrites?: Overwritten, } | { "type": "patch", patch: string, } | { "type": "url", url: string, } | { "type": "arguments", json: string, };

export type Overwritten = { bytes: number, 
/**
 * Null where it is too large, is not text, or is a secret file.
 */
text: string | null, };

export type Edit = { old: string, new: string, 
/**
 * Every occurrence, rather than one.
 */
all: boolean, };

export type Rule = { 
/**
 * The whole rule, such as `Always allow Bash(npm test:*)`.
 */
text: string, 
/**
 * Where it is kept, such as `.claude/settings.local.json` or `this session only`.
 */
saved_in: string, 
/**
 * It changes the permission mode, rather than adding one rule.
 */
changes_mode: boolean, };

export type Question = { text: string, header: string | null, options: Array<Offer>, multiple: boolean, free_text: boolean, };

export type Offer = { label: string, description: string | null, };

/**
 * A permission mode to go on in.
 */
export type Mode = { id: string, label: string, };

export type Choice = { "type": "allow", rule: number | null, } | { "type": "deny", reason: string, end_turn: boolean, } | { "type": "reply", answers: Array<Array<string>>, } | { "type": "approve", mode: string | null, } | { "type": "terminal" };

export type Outcome = { "type": "answered", device: MemberId, choice: Choice, } | { "type": "terminal", allowed: boolean | null, } | { "type": "elsewhere", allowed: boolean | null, } | { "type": "withdrawn" } | { "type": "auto_approved" } | { "type": "standing", device: MemberId, approval: Digest, } | { "type": "started", device: MemberId, };

export type Settled = { request: RequestId, title: string, outcome: Outcome, at: number, 
/**
 * Absent in what release 0.1.0 stored.
 */
kind?: AskKind, 
/**
 * Absent while it is not known.
 */
sequel?: Sequel, };

export type Card = { 
/**
 * The name that it was given, else its first prompt or its command. May be empty.
 */
name: string, 
/**
 * For people, such as `Claude Code`.
 */
agent: string, 
/**
 * Worktrees of one repository share it.
 */
project: string, 
/**
 * The same for one folder of one repository, in any worktree and on any host. Unrelated ones may share a name.
 */
site?: Digest, branch: string | null, cwd: string, 
/**
 * The agent's permission mode, in the agent's word.
 */
mode: string | null, started: number, 
/**
 * The state was read from the terminal, not reported.
 */
guess: boolean, 
/**
 * The evidence for a stall or a loop, such as `alive, 39 bytes, nothing for 6 min`.
 */
trouble: string | null, exit: Exit | null, 
/**
 * The open ones, oldest first.
 */
requests: Array<Request>, 
/**
 * The last few, oldest first.
 */
settled: Array<Settled>, 
/**
 * The end of what the agent said as its last turn ended, as Markdown.
 */
last_message: string | null, 
/**
 * Its last paragraph, as one line of plain text.
 */
last_paragraph?: string, 
/**
 * For a command that has failed: one copy for each owner and approver, and none for a viewer.
 */
last_lines?: Array<Wrapped<LastLines>>, 
/**
 * The last few, oldest first.
 */
timeline: Array<Moment>, 
/**
 * Binds the next order to this run.
 */
nonce: Nonce, 
/**
 * The host has turned steering on, and this run can take a message.
 */
steerable: boolean, 
/**
 * The host has turned steering on, and this run has a turn or a command to stop.
 */
stoppable?: boolean, steering?: Steering, 
/**
 * The last stop from a device.
 */
steered: Steered | null, 
/**
 * Present where a device started it.
 */
launch?: Launch, job?: Job, 
/**
 * Its host can read its conversation and its changes.
 */
has_conversation?: boolean, 
/**
 * Its host has the end of its output.
 */
has_output?: boolean, 
/**
 * What is on at the host for this run, that a device may turn off.
 */
switches: Array<Switch>, };

export type Exit = { "type": "code", code: number, } | { "type": "signal", signal: number, } | { "type": "closed" } | { "type": "gone" };

export type Moment = { at: number, 
/**
 * A short phrase, such as `Asked: Bash: cargo test`.
 */
text: string, };

export type Steered = { 
/**
 * False only in what release 0.1.0 stored, where this also told of a message.
 */
stop: boolean, 
/**
 * When it took effect. Null while it is on its way.
 */
delivered: number | null, };

/**
 * What a device can say to a run, and what became of what it said.
 */
export type Steering = { 
/**
 * Why it takes no message, or none as the user's own turn, and the fix.
 */
caveat: string | null, 
/**
 * Those on their way, and the last few that are not. Oldest first.
 */
messages: Array<Message>, 
/**
 * What the oldest one on its way waits for, in a sentence.
 */
waits_for: string | null, 
/**
 * An error has ended its turn.
 */
can_retry: boolean, 
/**
 * It has ended, and its agent can take its conversation up again.
 */
can_resume: boolean, };

export type Message = { 
/**
 * The nonce that its order spent.
 */
id: Nonce, device: MemberId, 
/**
 * Its start.
 */
excerpt: string, fate: MessageFate, };

export type MessageFate = { "type": "queued" } | { "type": "sent" } | { "type": "delivered", at: number, as_note: boolean, } | { "type": "unconfirmed" } | { "type": "dropped", why: string, };

export type Launch = { 
/**
 * The nonce that its order spent.
 */
id: Nonce, device: MemberId, launcher: string, 
/**
 * The command that brings its terminal up at the host.
 */
attach: string, 
/**
 * The ended run whose conversation it goes on with.
 */
resumes: RunId | null, };

export type Switch = "auto_approve" | "jev";

/**
 * Held in memory only: on hosts, on the relay and on devices.
 */
export type Live = { tool: Tool | null, 
/**
 * All pieces, listed or not.
 */
background_count: number, unverified_count: number, background: Array<Piece>, lately_ended: Array<Ended>, 
/**
 * The watchdog's last samples, oldest first.
 */
ticks: Array<Tick>, };

export type Tool = { name: string, 
/**
 * Its command or path, shortened.
 */
detail: string | null, since: number, };

export type PieceKind = "shell" | "subagent" | "monitor" | "other";

export type Piece = { kind: PieceKind, 
/**
 * Null where the agent gave only an id: "details unavailable (count only)".
 */
description: string | null, since: number, 
/**
 * Its start was not seen, so its age reads "seen since".
 */
already_running: boolean, 
/**
 * No sign of life for 30 minutes.
 */
unverified: boolean, 
/**
 * Names it in a query for its output, if it has any.
 */
output?: string, };

/**
 * A piece that lately ended.
 */
export type Ended = { kind: PieceKind, description: string | null, at: number, 
/**
 * What showed it, in a phrase.
 */
evidence: string, 
/**
 * Names it in a query for its output, if it has any.
 */
output?: string, };

export type Tick = { at: number, bytes: number, delta: number, };

export type State = "working" | "blocked" | "idle" | "stalled" | "done";

/**
 * All that the relay knows of a run.
 */
export type Envelope = { run: RunId, parent: RunId | null, project: ProjectTag, state: State, 
/**
 * When it entered that state.
 */
since: number, 
/**
 * Work is in progress: it is working, blocked or stalled, or idle with verified background work.
 */
busy: boolean, 
/**
 * A key was pressed at its terminal just before its newest alert, which delays the page.
 */
attended: boolean, alerts: Array<Alert>, 
/**
 * When a person was last seen to work at its terminal. Each change of it ends Away.
 */
at_desk?: number, };

/**
 * Something that may be worth one page. It keeps its id for as long as it lasts.
 */
export type Alert = { 
/**
 * For a block, its request's id.
 */
id: RequestId, reason: Reason, since: number, 
/**
 * It pages only those who asked to be paged for this reason or this run.
 */
quiet: boolean, 
/**
 * It tells of a limit, which is one page however many runs it holds.
 */
limit?: Limit, 
/**
 * The device that began the turn whose end this is. For that device it is not quiet.
 */
begun_by?: MemberId, 
/**
 * The turn has ended while background work goes on, which only that device and those that are away hear of.
 */
in_background?: boolean, 
/**
 * It is a program's note to a person, whose run is done and has not failed.
 */
is_note?: boolean, };

/**
 * A usage limit, a spent quota or an empty account.
 */
export type Limit = { 
/**
 * The same for all of one agent's runs on one host.
 */
tag: LimitTag, 
/**
 * A hash of the agent's name, the same on every host. Hosts share no secret to key it with.
 */
agent: Digest, 
/**
 * When it is lifted, where the agent says.
 */
until: number | null, };

export type Reason = "blocked" | "stalled" | "idle" | "done";

/**
 * A run's whole stored state: the latest one wins.
 */
export type Update = { head: Head, 
/**
 * Grows with everything that the host signs. A device drops an update older than the one it has.
 */
counter: number, envelope: Envelope, card: Sealed<Card>, };

/**
 * Forwarded, never stored.
 */
export type LiveUpdate = { run: RunId, counter: number, live: Sealed<Live>, };

/**
 * A host's word on how far its roster goes, which confirms a removal, and on its own health.
 */
export type Seen = { head: Head, 
/**
 * Absent while nothing is wrong.
 */
health?: Sealed<Health>, 
/**
 * `PLATFORM=SHA256` of the bridge that it runs, once the roster names any build.
 */
bridge?: string, };

/**
 * What keeps a host from seeing its agents, or from telling of them.
 */
export type Health = { 
/**
 * Each is one redacted line, with the cause and the fix.
 */
warnings: Array<string>, };

/**
 * The audit record of one settled request, or of what the agent did after one.
 */
export type Record = { request: RequestId, run: RunId, at: number, audit: Sealed<Audit>, 
/**
 * For a sequel, the request whose record it follows. Its own `request` is then only an id of its own.
 */
follows?: RequestId, };

export type Audit = { 
/**
 * The run's name.
 */
name: string, project: string, 
/**
 * As on the run's card.
 */
site?: Digest, title: string, 
/**
 * The request's `ask`, as redacted. Empty in a sequel's record.
 */
ask: string, masked: boolean, since: number, outcome: Outcome, 
/**
 * The device's own signed answer, where one settled it.
 */
answer: Signed<Order> | null, 
/**
 * Where that was known when the record was made. With none here or in a later record, it is unknown.
 */
sequel?: Sequel, };

/**
 * What devices have noted on a run. The relay keeps the latest, so it works with the host away.
 */
export type Mark = { host: MemberId, run: RunId, 
/**
 * One more than in the mark that it replaces.
 */
counter: number, 
/**
 * A new name. The seal's subject is the device that signed the mark.
 */
name: Sealed<Label> | null, locked: boolean, 
/**
 * The envelope's `since` when the run was cleared: it is hidden until its state changes.
 */
cleared: number | null, };

export type Order = { host: MemberId, run: RunId, head: Head, act: Act, 
/**
 * What the signer calls itself, for a host, which cannot read the roster's names.
 */
by?: string, };

export type Act = { "type": "answer", request: RequestId, digest: Digest, choice: Choice, } | { "type": "reveal", request: RequestId, } | { "type": "context" } | { "type": "read", query: Query, } | { "type": "message", nonce: Nonce, text: string, } | { "type": "take_back", message: Nonce, } | { "type": "launchers" } | { "type": "start", nonce: Nonce, launcher: string, prompt: string, worktree: boolean, } | { "type": "resume", nonce: Nonce, } | { "type": "stop", nonce: Nonce, } | { "type": "turn_off", nonce: Nonce, switch: Switch, };

/**
 * The signed order as it travels.
 */
export type Parcel = { order: Signed<Order>, };

export type Reply = { 
/**
 * The digest of the signed order.
 */
order: Digest, result: Wrapped<Verdict>, };

export type Verdict = { "type": "done" } | { "type": "late", outcome: Outcome, } | { "type": "refused", reason: string, } | { "type": "text", text: string, };

/**
 * One alert, as a host words it for a notification.
 */
export type Summary = { run: RunId, alert: RequestId, reason: Reason, 
/**
 * The run is done, and has failed.
 */
failed?: boolean, 
/**
 * As in its alert.
 */
is_note?: boolean, 
/**
 * When the limit that holds the run is lifted, for the device to give in its own time zone.
 */
until?: number, gist: Sealed<Gist>, };

export type Gist = { 
/**
 * The run's name.
 */
name: string, project: string, 
/**
 * The request's title, or the evidence.
 */
text: string, 
/**
 * The whole `ask` of a shell command that is unmasked, answerable and short enough. Only then may
 * a notification offer Allow and Deny.
 */
ask: string | null, };

/**
 * A push's body is a Declarative Web Push message with generic text:
 * `{"web_push": 8030, "notification": {"title", "body", "tag", "navigate", "data": PUSH}}`, with `mutable` and
 * `app_badge` at both levels.
 */
export type Push = { version: number, id: PageId, 
/**
 * How many of the fleet's requests and stuck runs wait now, for the app's badge.
 */
waiting: number, news: News, 
/**
 * Lets the device confirm this push in one request, with no keys: see `POST /v1/receipts`.
 */
receipt?: string, };

export type News = { "type": "alerts", count: number, items: Array<Item>, reminder: boolean, } | { "type": "silent", count: number, hosts: Array<MemberId>, } | { "type": "new_device", device: MemberId, } | { "type": "link_expiring", invite: MemberId, expires: number, } | { "type": "test" };

export type Item = { summary: Signed<Summary>, 
/**
 * For a host that is not in the chain.
 */
pass: Signed<Pass> | null, };

/**
 * A browser's `PushSubscription`, with its keys in base64url.
 */
export type Subscription = { endpoint: string, p256dh: string, auth: string, 
/**
 * Where the device's app is, which a notification opens. Absent, it is the relay's own.
 */
app_url?: string, };

/**
 * One device's wishes.
 */
export type Paging = { 
/**
 * Quiet alerts of these kinds page too.
 */
also: Array<Reason>, 
/**
 * Every alert of these runs pages.
 */
watched_runs: Array<RunId>, muted_runs: Array<RunId>, muted_projects: Array<ProjectTag>, 
/**
 * Page again this often while a block lasts.
 */
remind_minutes: number | null, quiet_hours: QuietHours | null, 
/**
 * Every turn's end pages, from then until a person is back at a terminal.
 */
away_since?: number, };

/**
 * Pages are held from one minute of the day until another, which may be past midnight.
 */
export type QuietHours = { from: number, until: number, 
/**
 * An IANA name, such as `Europe/Oslo`.
 */
time_zone: string, };

/**
 * One page to one device.
 */
export type PageView = { id: PageId, device: MemberId, cause: Cause, created: number, updated: number, fate: Fate, };

export type Cause = { "type": "alert", host: MemberId, run: RunId, alert: RequestId, reason: Reason, } | { "type": "silent", host: MemberId, } | { "type": "new_device", device: MemberId, } | { "type": "link_expiring", invite: MemberId, expires: number, } | { "type": "test" };

export type Fate = { "type": "held", why: Hold, until: number | null, } | { "type": "accepted" } | { "type": "received" } | { "type": "dropped" } | { "type": "covered" } | { "type": "failed", reason: string, };

export type Hold = "grace" | "at_desk" | "looking" | "quiet_hours" | "muted" | "others_turn" | "unsubscribed" | "unconfirmed" | "retry";

export type Info = { 
/**
 * The newest and oldest protocol versions that the relay speaks.
 */
version: number, oldest_version: number, 
/**
 * For `applicationServerKey`, in base64url.
 */
vapid_key: string, 
/**
 * The relay's own version, for bug reports.
 */
release?: string, 
/**
 * The time by the relay's clock, which decides when links expire. Version 1 does not tell it.
 */
now?: number, };

export type Founding = { 
/**
 * The relay's one-time token.
 */
token: string, entries: Array<Signed<Entry>>, link_keys?: { [key in MemberId]: Wrapped<ReadingSecret> }, };

export type Challenge = { challenge: string, };

/**
 * The proof's header names the fleet and the signer: a host, a device, the recovery key, or an open
 * invite, whose token only reads the roster and its link key.
 */
export type SignIn = { proof: Signed<Challenge>, pass: Signed<Pass> | null, 
/**
 * The signer's protocol version. Version 1 does not tell it.
 */
version: number | null, };

export type Session = { 
/**
 * A JWT.
 */
token: string, 
/**
 * In seconds.
 */
expires_in: number, head: Head, };

/**
 * A stretch of the roster, within [`crate::MAX_FRAME_BYTES`]. A reader asks on until it has
 * `head`.
 *
 * Entries prove themselves, so anyone may offer them, and the relay passes over those that it has.
 * It checks a join's expiry by its own clock unless a member's token comes along: that is how a
 * member refills a relay that was restored from an older backup.
 */
export type Entries = { 
/**
 * The index of the first.
 */
from: number, entries: Array<Signed<Entry>>, 
/**
 * The sender's.
 */
head: Head, 
/**
 * Only on the way to the relay, with the entries that reach `head`.
 */
link_keys?: { [key in MemberId]: Wrapped<ReadingSecret> }, };

/**
 * Long polling, for where no WebSocket gets through. The session's id is a secret and goes in a
 * `Beckon-Poll` header. `POST /v1/poll/send` takes a JSON list of messages. `POST /v1/poll/receive`
 * gives one, possibly empty, within 25 s. After any failure the client starts a new session, which
 * like a new socket repairs whatever was lost.
 */
export type Poll = { session: string, };

/**
 * Audit records, newest first.
 */
export type Records = { records: Array<StoredRecord>, 
/**
 * The records of the same stretch of time that follow another, which may be on a later page.
 */
sequels: Array<StoredRecord>, 
/**
 * How many more are stored for that stretch, that the relay cannot decode.
 */
unreadable: number, 
/**
 * The cursor for older ones, if there are any.
 */
before: string | null, 
/**
 * With a cursor: no older one reached the relay after this time. A record's own time is its host's.
 */
back_to?: number, };

export type StoredRecord = { host: MemberId, pass: Signed<Pass> | null, record: Signed<Record>, };

/**
 * A refusal by the relay itself. A response that is not one came from something in between.
 */
export type Problem = { code: Code, 
/**
 * One line, with the cause and the fix.
 */
message: string, 
/**
 * With `unknown_member` and `conflict`: how far the relay's roster goes.
 */
head: Head | null, };

export type Code = "bad_request" | "unauthorized" | "forbidden" | "unknown_fleet" | "unknown_member" | "removed" | "invite_spent" | "invite_expired" | "invite_revoked" | "conflict" | "version" | "limit" | "not_found" | "unavailable" | "other";

export type ToRelay = { "type": "hello", version: number, token: string, head: Head, } | { "type": "sign_in", sign_in: SignIn, head: Head, } | { "type": "report", update: Signed<Update>, summaries: Array<Signed<Summary>>, } | { "type": "live", live: Signed<LiveUpdate>, } | { "type": "synced", runs: Array<RunId>, } | { "type": "seen", seen: Signed<Seen>, } | { "type": "record", record: Signed<Record>, } | { "type": "reply", device: MemberId, reply: Signed<Reply>, } | { "type": "order", host: MemberId, parcel: Wrapped<Parcel>, } | { "type": "looking", looking: boolean, } | { "type": "ping", n: number, } | { "type": "pong", n: number, } | { "type": "unknown" };

export type FromRelay = { "type": "welcome", version: number, head: Head, now: number, } | { "type": "roster", roster: Entries, } | { "type": "audience", audience: Audience, } | { "type": "deliveries", devices: Array<DeviceDelivery>, } | { "type": "refresh" } | { "type": "order", parcel: Wrapped<Parcel>, } | { "type": "recorded", request: RequestId, } | { "type": "host", host: HostView, } | { "type": "host_gone", host: MemberId, } | { "type": "run", update: Signed<Update>, } | { "type": "run_gone", host: MemberId, run: RunId, } | { "type": "live", live: Signed<LiveUpdate>, } | { "type": "mark", mark: Signed<Mark>, } | { "type": "synced" } | { "type": "reply", reply: Signed<Reply>, } | { "type": "undelivered", host: MemberId, } | { "type": "page", page: PageView, } | { "type": "back" } | { "type": "refused", problem: Problem, 
/**
 * For a report, its run.
 */
run?: RunId, } | { "type": "bye", problem: Problem, } | { "type": "ping", n: number, } | { "type": "pong", n: number, } | { "type": "unknown" };

export type Audience = { 
/**
 * Devices that are connected now.
 */
connected: number, 
/**
 * Devices whose pages are [`Delivery::Working`].
 */
pageable: number, 
/**
 * Owners and approvers that are connected, or have a push subscription that is not refused.
 */
answerers: number, 
/**
 * Why no owner or approver can be paged, though some device has turned notifications on.
 */
trouble?: PushTrouble, };

export type PushTrouble = "refused" | "unreachable" | "unconfirmed" | "only_viewers" | "other";

export type DeviceDelivery = { device: MemberId, delivery: Delivery, };

/**
 * Whether pages reach a device, by what became of the latest ones.
 */
export type Delivery = { "type": "off" } | { "type": "working" } | { "type": "refused", reason: string, } | { "type": "unreachable" } | { "type": "unconfirmed" };

export type HostView = { id: MemberId, 
/**
 * For a host that is not in the chain.
 */
pass: Signed<Pass> | null, 
/**
 * It is connected and has sent its whole state.
 */
online: boolean, 
/**
 * When `online` last changed, by the relay's clock.
 */
since: number, seen: Signed<Seen> | null, 
/**
 * True for a sandbox that has left the list, and is sent only for its finished and locked runs.
 */
left?: boolean, };

/**
 * What became of one mark.
 */
export type Marked = { "type": "saved" } | { "type": "behind", latest: Signed<Mark>, } | { "type": "gone" };

export type NewPaging = { 
/**
 * What the device last read. If the relay holds anything else, it refuses with `conflict`.
 */
replaces: Paging | null, 
/**
 * Quiet alerts of these kinds page too.
 */
also: Array<Reason>, 
/**
 * Every alert of these runs pages.
 */
watched_runs: Array<RunId>, muted_runs: Array<RunId>, muted_projects: Array<ProjectTag>, 
/**
 * Page again this often while a block lasts.
 */
remind_minutes: number | null, quiet_hours: QuietHours | null, 
/**
 * Every turn's end pages, from then until a person is back at a terminal.
 */
away_since?: number, };

/**
 * Random. A person's name is sealed.
 */
export type PersonId = string;

/**
 * What an owner says of a person.
 */
export type Profile = { 
/**
 * The seal's subject is the owner who signed it.
 */
label: Sealed<Label>, 
/**
 * Beside their own hosts and the team's, they act on everyone's, or on these people's.
 */
reaches_all: boolean, reaches: Array<PersonId>, 
/**
 * How long a block on their hosts waits before it pages the next in turn.
 */
patience: number, };

/**
 * Until then, `by` acts on a person's hosts, and is paged next after that person.
 */
export type Cover = { by: PersonId, until: number, };

/**
 * What a standing approval allows. Its seal's subject is the device that signed it.
 */
export type Terms = { 
/**
 * For people. What counts is `site`, as on a run's card.
 */
project: string, site: Digest, command: string, };

/**
 * The same, for a host.
 */
export type Permit = { 
/**
 * Of the site, a line break, and the command.
 */
digest: Digest, };

/**
 * The CI job that a run is in.
 */
export type Job = { repository: Reference, job: Reference, 
/**
 * Its pull request or merge request.
 */
change: Reference | null, };

export type Reference = { name: string, 
/**
 * The host's word, which may be anything.
 */
url: string, };

export type Build = { platform: string, version: string, 
/**
 * In hexadecimal, as `sha256sum` prints it.
 */
sha256: string, bytes: number, };

export type Query = { "type": "conversation", subagent: SubagentId | null, before: number | null, known: Digest | null, } | { "type": "call", subagent: SubagentId | null, position: number, call: string, } | { "type": "changes", request: RequestId | null, } | { "type": "diff", request: RequestId | null, file: Digest, } | { "type": "output", piece: string | null, };

/**
 * It travels as JSON in a verdict's text.
 */
export type Reading = { "type": "conversation", 
/**
 * Tells one transcript from another, as after `/clear`.
 */
source: Digest, stamp: Digest, 
/**
 * Oldest first.
 */
passages: Array<Passage>, 
/**
 * The positions that the page covers, the second one excluded.
 */
from: number, to: number, has_older: boolean, } | { "type": "unchanged" } | { "type": "call", input: string, result: string | null, } | { "type": "changes", files: Array<ChangedFile>, 
/**
 * How many more files there are than are listed.
 */
unlisted: number, 
/**
 * Newest first, each as its short id and its subject.
 */
commits: Array<string>, 
/**
 * What a person must know to read the list rightly.
 */
caveat: string | null, } | { "type": "diff", hunks: Array<Hunk>, 
/**
 * The file has CRLF line ends, shown as LF, or bytes that are not UTF-8.
 */
is_recoded?: boolean, } | { "type": "output", text: string, } | { "type": "launchers", nonce: Nonce, launchers: Array<Launcher>, };

export type Passage = { 
/**
 * A later passage with the same id takes this one's place.
 */
id: string, position: number, at: number | null, said: Said, };

export type Said = { "type": "prompt", text: string, } | { "type": "reply", text: string, } | { "type": "note", text: string, } | { "type": "call", call: string, tool: string, detail: string | null, } | { "type": "result", call: string, failed: boolean, } | { "type": "subagent", call: string, subagent: SubagentId, } | { "type": "tokens", input: number, output: number, };

export type ChangedFile = { id: Digest, path: string, moved_from: string | null, change: FileChange, added: number, removed: number, 
/**
 * Why it has no diff.
 */
withheld: Withheld | null, };

export type FileChange = "added" | "modified" | "deleted";

export type Withheld = "secret" | "binary" | "large" | "link" | "unknown";

export type Hunk = { 
/**
 * The numbers of its first line before and after, from 1.
 */
old_line: number, new_line: number, 
/**
 * Each starts with `+`, `-` or a space.
 */
lines: Array<string>, 
/**
 * The indexes of those that end their file with no line break.
 */
unended?: Array<number>, };

export type Launcher = { name: string, 
/**
 * For people, such as `Claude Code`.
 */
agent: string, folder: string, 
/**
 * Its folder is in a git repository, so a run can have a worktree of its own.
 */
has_git: boolean, };

/**
 * A failed command's last lines. Its card carries them, wrapped for each device that may read them.
 */
export type LastLines = { text: string, };

export const VERSION = 2;

export const PUSH_VERSION = 1;

export const MAX_ENTRIES = 20000;

export const MAX_READERS = 200;

export const MAX_ENTRY_BYTES = 98304;

export const MAX_ORDER_BYTES = 65536;

export const MAX_FRAME_BYTES = 2097152;

export const SILENCE_SECONDS = 50;

export const MAX_MARKS = 200;

export const MAX_MESSAGE_CHARS = 10000;

export const MAX_EVERYDAY_ENTRIES = 12000;

export const MAX_PEOPLE = 500;

export const MAX_COVER_MS = 2678400000;

export const USUAL_PATIENCE_MS = 300000;

export const MAX_APPROVALS = 100;

export const MAX_APPROVAL_MS = 86400000;

export const CLOCK_TOLERANCE = 120000;

export const TIMING_FIELDS = ["timeout", "run_in_background"];

export const UNAPPROVED = "ended without its approval";

export const NO_RUN = "host";
