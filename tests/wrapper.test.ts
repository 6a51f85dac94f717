// `agent-bridge run` on pipes and files: the command cannot tell, and the daemon knows all the same.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { BRIDGE, Host } from "./harness/host.ts";
import { isRunning, Process } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";
import { until } from "./harness/wait.ts";

const wrap = (script, ...flags) => ["run", ...flags, "--", "sh", "-c", script];
const bash = (host, script, options = {}) =>
  new Process(host.scope, ["bash", "-c", script], { cwd: host.project, env: host.env, ...options });
const seesEnd = async (host, id) =>
  (await host.seesRun(`${id} done`, (run) => run.id === id && run.exit)).exit;
const seesWorking = (host, id) =>
  host.seesRun(`${id} working`, (run) => run.id === id && run.state === "working");

describe("a wrapped command", { concurrency: 2 }, () => {
  const story = (name, tell) => test(name, (t) => tell(new Host(new Scope(t))));

  story("keeps its input, its two outputs and its exit code, which the run carries", async (host) => {
    await host.startDaemon();
    const result = await host.run(wrap("cat; echo err >&2; exit 3", "--id", "job"), { input: "in\r\n\0" });
    assert.deepEqual(result, { code: 3, signal: null, stdout: "in\r\n\0", stderr: "err\n" });
    assert.deepEqual(await seesEnd(host, "job"), { type: "code", code: 3 });
  });

  story("that dies of a signal makes the wrapper die of it", async (host) => {
    await host.startDaemon();
    assert.equal((await host.run(wrap("kill -USR1 $$", "--id", "job"))).signal, "SIGUSR1");
    assert.equal((await seesEnd(host, "job")).type, "signal");
  });

  story("that is missing gives 127, one that cannot be run 126, and a bad id 2", async (host) => {
    const missing = await host.run(["run", "--", "no-such-program"]);
    assert.equal(missing.code, 127);
    assert.match(missing.stderr, /^agent-bridge: no-such-program: command not found.*\n$/);
    assert.equal((await host.run(["run", "--", host.write("plain")])).code, 126);
    assert.equal((await host.run(wrap("touch ran", "--id", "../out"))).code, 2);
    assert.ok(!host.has("ran"));
  });

  story("that is a script with no #! line runs, as it does in a shell", async (host) => {
    host.write("plain", "echo ran $1 as $FLEET_RUN_ID\n");
    const { stdout } = await bash(host, "chmod +x plain; agent-bridge run --id job -- ./plain it").exited();
    assert.equal(stdout, "ran it as job\n");
  });

  story("gets a signal once, whether it is sent to the wrapper or to their group", async (host) => {
    const script = `let n = 0; process.on("SIGINT", () => console.log("int", ++n));
      process.on("SIGTERM", () => { console.log("total", n); process.exit(7); });
      setInterval(() => {}, 1000); console.log("up");`;
    const run = host.spawn(["run", "--", process.execPath, "-e", script], { detached: true });
    await run.prints(/up/);
    process.kill(-run.pid, "SIGINT");
    await run.prints(/int 1/);
    process.kill(run.pid, "SIGTERM");
    const { code, stdout } = await run.exited();
    assert.deepEqual([code, stdout], [7, "up\nint 1\ntotal 1\n"]);

    const alone = host.spawn(wrap("echo up; exec sleep 600"));
    await alone.prints(/up/);
    assert.equal((await alone.end("SIGINT")).signal, "SIGINT");
  });

  story("that is stopped and continued from outside goes on, and nohup's choice is kept", async (host) => {
    const script = "echo $$; kill -HUP $$; kill -STOP $$; echo on";
    const run = bash(host, `trap '' HUP; exec agent-bridge run -- sh -c '${script}'`);
    const pid = Number((await run.prints(/\d+/))[0]);
    await until("it goes on", () => run.result ?? !process.kill(pid, "SIGCONT"));
    assert.deepEqual([run.result.code, run.stdout], [0, `${pid}\non\n`]);
  });

  story("dies with a wrapper that is killed, and the run is gone", async (host) => {
    const run = host.spawn(wrap("echo $$; exec sleep 600", "--id", "job"));
    const [pid] = await run.prints(/\d+/);
    await seesWorking(host, "job");
    await run.end("SIGKILL");
    assert.deepEqual(await seesEnd(host, "job"), { type: "gone" });
    assert.match(await host.ok(["status"]), /^job +done .* gone: nobody saw it exit$/m);
    await until("the command is dead", () => !isRunning(pid));
  });

  story("keeps its order under 2>&1", async (host) => {
    const script = "for i in $(seq 300); do echo o$i; echo e$i >&2; done";
    await bash(
      host,
      `sh -c '${script}' >bare 2>&1; agent-bridge run -- sh -c '${script}' >wrapped 2>&1`,
    ).exited();
    assert.equal(host.read("wrapped"), host.read("bare"));
  });

  story("passes a flood unchanged to a pipe, a file and a file that is appended to", async (host) => {
    const script = `head -c 30000000 /dev/urandom >data
      agent-bridge run -- cat data | cmp - data && agent-bridge run -- cat data >a && cmp a data &&
      agent-bridge run -- cat data >>b && cmp b data`;
    const { code, stdout, stderr } = await bash(host, script).exited();
    assert.equal(code, 0, stdout + stderr);
  });

  // Each line is run alone and wrapped, with RUN where the wrapper goes.
  const states = "grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status";
  const AS_ALONE = {
    "SIGPIPE ignored": `trap '' PIPE; RUN yes 2>&1 | head -1; echo $PIPESTATUS`,
    "a reader that has gone": "exec 3> >(true); wait $!; RUN echo lost >&3; echo $?",
    "every signal ignored": `env --ignore-signal RUN ${states}`,
    "every signal blocked": `env --block-signal RUN ${states}`,
    "a script with no #! line": `echo "${states}" >plain; chmod +x plain; env --ignore-signal=PIPE RUN ./plain`,
    "a umask and limits": `umask 027; ulimit -n 200 -c 7; RUN sh -c "${states}; cat /proc/self/limits"`,
    "no room for any file": "ulimit -f 0; RUN sh -c 'echo ran; echo >big' 2>/dev/null; echo $?",
    "its own log": "RUN sh -c 'for i in $(seq 200); do echo $i; tail -1 log >&2; done' 2>&1 >log",
    "a file to seek in": "RUN perl -e 'syswrite STDOUT, 1234; sysseek STDOUT, 0, 0; print 9' >out; cat out",
    "a file that its script shares": "{ echo a; RUN echo b; echo c; } >out; cat out",
    "closed streams": "RUN sh -c 'cat; echo $? >&2; echo lost; echo $? >&2' 2>&1 <&- >&-",
    "other descriptors": "RUN ls /proc/self/fd 7</dev/null",
    "a descriptor that it closes": `RUN sh -c 'exec 3>&-; until [ -e eof ] || [ ! -e out ]; do sleep 0.05; done' \\
      3>&1 >/dev/null | { cat; touch eof; echo closed; }; rm eof`,
  };

  story("starts in the state that it would have alone, and ends alike", async (host) => {
    await host.startDaemon();
    for (const [name, line] of Object.entries(AS_ALONE)) {
      const alone = await bash(host, line.replace("RUN", "env")).exited();
      const wrapped = await bash(host, line.replace("RUN", "agent-bridge run --")).exited();
      assert.notEqual(alone.stdout, "", name);
      assert.deepEqual([wrapped.code, wrapped.stdout], [alone.code, alone.stdout], name);
    }
  });

  story("gets any signal, also one that it was started with blocked", async (host) => {
    const script = `use POSIX; $| = 1; $SIG{$_} = sub { print "$_[0]\\n" } for qw(PWR NUM37 ABRT);
      $SIG{TERM} = sub { exit 7 }; sigprocmask(SIG_SETMASK, POSIX::SigSet->new); print "up\\n"; sleep 1 while 1`;
    const command = ["env", "--block-signal", BRIDGE, "run", "--", "perl", "-e", script];
    const run = new Process(host.scope, command, { cwd: host.project, env: host.env });
    await run.prints(/up/);
    for (const [signal, name] of [
      [30, /PWR/],
      [37, /NUM37/],
      [6, /ABRT/],
    ]) {
      process.kill(run.pid, signal);
      await run.prints(name);
    }
    assert.equal((await run.end("SIGTERM")).code, 7);
  });

  story(
    "is read in the file that it writes to, where its script's lines are not its progress",
    async (host) => {
      const asks = "printf 'Overwrite it? [y/N] '; exec sleep 600";
      const script = `agent-bridge run --id asks -- sh -c "${asks}" >>own.log &
      exec >shared.log
      agent-bridge run --id quiet --worker --tick 0.3 -- sleep 600 &
      agent-bridge run --id busy --worker --tick 1 -- sh -c 'while echo $((n += 1)) rows; do sleep 0.1; done' &
      trap 'kill $(jobs -p); exit' TERM; while echo "waiting $((n += 1))"; do sleep 0.05; done`;
      await host.startDaemon();
      const lead = bash(host, script);
      host.scope.defer(() => lead.end());
      await host.seesRun("that asks", (run) => run.id === "asks" && run.state === "blocked");
      await host.seesRun("that is quiet", (run) => run.id === "quiet" && run.state === "stalled");
      const ticks = () => readFileSync(join(host.beckonHome, "runs/busy/log.jsonl"), "utf8");
      await until("the busy one is seen to move", () => ticks().match(/"delta":[1-9]/g)?.length >= 2);
    },
  );

  story("meets closed pipes on both sides as it would alone", async (host) => {
    const statuses = 'echo "$' + '{PIPESTATUS[*]}"';
    const script = `agent-bridge run -- yes | head -1; ${statuses}
      { yes; touch cut; } | agent-bridge run -- sh -c 'exec <&-; until [ -e cut ]; do sleep 0.05; done'
      agent-bridge run -- sh -c 'exec >&-; until [ -e eof ]; do sleep 0.05; done' | { cat; touch eof; }`;
    assert.deepEqual(await bash(host, script).exited(), {
      code: 0,
      signal: null,
      stdout: "y\n141 0\n",
      stderr: "",
    });
  });

  story("whose output cannot be written does not pass for a success", async (host) => {
    await host.startDaemon();
    for (const [id, command] of Object.entries({ short: "echo lost", endless: "yes" })) {
      const { code, stderr } = await bash(
        host,
        `agent-bridge run --id ${id} -- ${command} >/dev/full`,
      ).exited();
      assert.match(stderr, /cannot write the command's output: No space left/);
      assert.deepEqual([code, await seesEnd(host, id)], [1, { type: "code", code: 1 }]);
    }
  });

  story("can be ended while its reader does not read", async (host) => {
    const script = `{ agent-bridge run -- sh -c 'head -c 100000 /dev/zero; touch full; exec sleep 600' &
      echo $! >&2; wait; touch ended; } | until [ -e ended ] || [ ! -d "$PWD" ]; do sleep 0.05; done`;
    const [pid] = await bash(host, script).prints(/\d+/);
    await host.gets("full");
    process.kill(Number(pid));
    await host.gets("ended");
  });

  story("ends without waiting for a child that it left, whose output still arrives", async (host) => {
    const left = "(until [ -e go ] || [ ! -e out ]; do sleep 0.05; done; echo late) & echo early";
    assert.equal((await bash(host, `agent-bridge run -- sh -c '${left}' >out 2>&1`).exited()).code, 0);
    assert.equal(host.read("out"), "early\n");
    host.write("go");
    await until("the rest arrives", () => host.read("out") === "early\nlate\n");
  });

  story("as a worker has no stdin, and learns its id and that it must not wait", async (host) => {
    const script = 'cat; echo "$FLEET_RUN_ID $BECKON_UNSUPERVISED $BECKON_ANSWER_WAIT"';
    assert.equal(await host.ok(wrap(script, "--id", "w1", "--worker"), { input: "unread" }), "w1 1 0\n");
  });

  story("runs where Beckon's variables are set but blank, as a container's often are", async (host) => {
    const names = [
      "BECKON_TICK_SECONDS",
      "BECKON_ANSWER_WAIT",
      "BECKON_JOIN",
      "FLEET_PAGE_URL",
      "FLEET_RUN_ID",
    ];
    const env = Object.fromEntries(names.map((name) => [name, ""]));
    assert.deepEqual(await host.run(wrap("echo ran"), { env }), {
      code: 0,
      signal: null,
      stdout: "ran\n",
      stderr: "",
    });
  });

  story("is named by its id or its redacted command, and knows its parent", async (host) => {
    await host.startDaemon();
    const inner = `${BRIDGE} run --id inner -- true; ${BRIDGE} run --id other --parent task-7 -- true`;
    await host.ok(wrap(inner, "--id", "outer"));
    await host.ok(["run", "--", "true", "--password", "hunter2hunter2"]);
    await host.seesRun("by its command", (run) => run.name === "true --password [redacted]");
    const named = (await host.runs()).filter((run) => run.id === run.name);
    const parents = Object.fromEntries(named.map((run) => [run.id, run.parent]));
    assert.deepEqual(parents, { outer: null, inner: "outer", other: "task-7" });
  });

  story("is the same one run after the daemon is killed", async (host) => {
    const job = host.longJob();
    const run = host.spawn(wrap(job.command, "--id", "job"));
    await seesWorking(host, "job");
    await host.killDaemon();
    await seesWorking(host, "job");
    job.finish();
    assert.equal((await run.exited()).code, 0);
    assert.deepEqual(await seesEnd(host, "job"), { type: "code", code: 0 });
    assert.equal((await host.runs()).length, 1);
  });

  story("runs where the daemon is frozen, or can never start", async (host) => {
    const { pid } = await host.status();
    process.kill(pid, "SIGSTOP");
    try {
      assert.equal(await host.ok(wrap("echo frozen")), "frozen\n");
    } finally {
      process.kill(pid, "SIGCONT");
    }
    assert.equal(await host.ok(wrap("echo none"), { env: { BECKON_HOME: host.write("a-file") } }), "none\n");
  });
});
