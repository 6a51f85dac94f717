// `agent-bridge run` under a person's shell, in a real terminal.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { Host } from "./harness/host.ts";
import { isRunning } from "./harness/process.ts";
import { Scope } from "./harness/scope.ts";
import { Shell } from "./harness/shell.ts";
import { until } from "./harness/wait.ts";

const RUN = "agent-bridge run --";
/** Takes the terminal over, as an agent's screen does, and names each key. */
const RAW = `process.stdin.setRawMode(true).on("data", (key) => {
  if (key[0] === 26) return process.kill(0, "SIGTSTP");
  console.log("key", key[0]);
  if (key[0] === 113) process.kill(process.pid, "SIGKILL");
});
console.log("raw");`;

describe("in a terminal", { concurrency: 2 }, () => {
  const story = (name, tell) =>
    test(name, async (t) => {
      const host = new Host(new Scope(t));
      await tell(await Shell.start(host), host);
    });

  story("each stream is a terminal exactly where it is without the wrapper", async (shell, host) => {
    host.write("which.sh", 'r=; for n in 0 1 2; do [ -t $n ] && r=$r$n; done; echo "[$r]" >>$1\n');
    host.write(
      "all.sh",
      `for i in "" "</dev/null"; do for o in "" ">/dev/null"; do for e in "" "2>/dev/null"; do
        eval "sh which.sh bare $i $o $e; ${RUN} sh which.sh wrapped $i $o $e"
      done; done; done; touch compared`,
    );
    await shell.enter("sh all.sh");
    await host.gets("compared");
    assert.equal(new Set(host.read("bare").trim().split("\n")).size, 8);
    assert.equal(host.read("wrapped"), host.read("bare"));
  });

  story("colours arrive, and the window's size follows", async (shell, host) => {
    host.write(
      "size.sh",
      "printf '\\033[31mred\\033[0m\\n'; trap 'stty size' WINCH; stty size; while sleep 0.1; do :; done",
    );
    await shell.enter(`${RUN} sh size.sh`);
    await shell.showsLine("60 160");
    assert.ok((await shell.tmux("capture-pane", "-p", "-e")).includes("\x1b[31mred"));
    await shell.tmux("resize-window", "-x", "100", "-y", "30");
    await shell.showsLine("30 100");
  });

  story("a line is echoed once, a password never, and Ctrl-D ends the input", async (shell, host) => {
    host.write(
      "login.sh",
      'echo name:; read a; cat; echo ended; read -sp "secret:" b; echo "got $a $(printf $b | wc -c)"',
    );
    await shell.enter(`${RUN} bash login.sh`);
    await shell.showsLine("name:");
    await shell.enter("someone");
    await shell.press("C-d");
    await shell.showsLine("secret:");
    await shell.enter("hunter2");
    await shell.shows("got someone 7");
    assert.match(await shell.screen(), /name: *\nsomeone *\nended *\nsecret:got someone 7/);
  });

  story("what is typed ahead reaches the command if it reads, and else the shell", async (shell, host) => {
    await shell.type(`${RUN} sh -c 'read a; echo "got $a"'\nearly\n`);
    await shell.shows("got early");
    await shell.showsPrompt();
    const job = host.longJob();
    await shell.enter(`${RUN} ${job.command}`);
    await job.started();
    await shell.enter("touch for-the-shell");
    await shell.shows("touch for-the-shell");
    job.finish();
    await host.gets("for-the-shell");
  });

  for (const [kind, redirect, modes] of [
    ["on its own terminal", "", ""],
    ["that has changed its modes", "", "stty -echo;"],
    ["in a pipeline", "| cat", ""],
  ]) {
    story(`Ctrl-Z, fg and Ctrl-C work on a command ${kind}`, async (shell, host) => {
      host.write("echo.sh", `${modes} echo up; while read line; do echo "got $line"; done`);
      await shell.enter(`${RUN} sh echo.sh ${redirect}`);
      await shell.showsLine("up");
      await shell.press("C-z");
      await shell.shows("Stopped");
      await shell.showsPrompt();
      await shell.type("fg\nagain\n");
      await shell.shows("got again");
      await shell.press("C-c");
      await shell.showsPrompt();
      await shell.enter('echo "status $?"');
      await shell.showsLine("status 130");
    });

    story(`Ctrl-C ends the script around a command ${kind}`, async (shell, host) => {
      host.write(
        "loop.sh",
        `for n in 1 2; do ${RUN} sh -c "${modes} echo up$n; exec sleep 600" ${redirect}; done`,
      );
      await shell.enter("bash loop.sh");
      await shell.showsLine("up1");
      await shell.press("C-c");
      await shell.showsPrompt();
      assert.doesNotMatch(await shell.screen(), /up2/);
    });
  }

  story(
    "a full-screen program gets every key, and the modes come back however it ends",
    async (shell, host) => {
      host.write("raw.js", RAW);
      host.write("session.sh", `stty -g >before; ${RUN} ${process.execPath} raw.js; stty -g >a; mv a after`);
      await shell.enter("sh session.sh");
      await shell.showsLine("raw");
      await shell.press("C-c");
      await shell.showsLine("key 3");
      await shell.press("C-z");
      await shell.shows("Stopped");
      await shell.showsPrompt();
      await shell.enter("fg");
      await shell.watch("keys reach it again", (screen) => screen.includes("key 120") || !shell.type("x"));
      await shell.type("q");
      await host.gets("after");
      assert.equal(host.read("after"), host.read("before"));
    },
  );

  story("a background job that reads is stopped until it is brought forward", async (shell) => {
    await shell.enter(`set -b; ${RUN} sh -c 'read a; echo "got $a"' &`);
    await shell.shows("Stopped");
    await shell.type("fg\nforward\n");
    await shell.shows("got forward");
  });

  story("a shell inside has job control of its own", async (shell) => {
    await shell.enter(`PS1='inner> ' ${RUN} bash --norc`);
    await shell.showsLine("inner>");
    await shell.enter("sh -c 'echo up; exec sleep 600'");
    await shell.showsLine("up");
    await shell.press("C-z");
    await shell.shows(/Stopped.*\ninner>/);
  });

  story("a pager that is fed by a pipe takes its keys", async (shell) => {
    await shell.enter(`seq 500 | ${RUN} less`);
    await shell.showsLine(":");
    await shell.type("G");
    await shell.showsLine("(END)");
    await shell.type("q");
    await shell.showsPrompt();
  });

  story("a child that is left behind lives on, and closing the window hangs up", async (shell, host) => {
    const job = host.longJob();
    await shell.enter(`${RUN} sh -c '(${job.command}; echo; echo late) &'`);
    await job.started();
    await shell.showsPrompt();
    job.finish();
    await shell.showsLine("late");

    await shell.enter(`${RUN.replace("--", "--id job --")} sh -c 'echo "pid $$"; exec sleep 600'`);
    const [, pid] = await shell.watch("it is up", (screen) => screen.match(/pid (\d+)/));
    await shell.close();
    await until("the command is dead", () => !isRunning(pid));
    const run = await host.seesRun("done", (run) => run.id === "job" && run.exit);
    assert.deepEqual(run.exit, { type: "signal", signal: 1 });
  });
});
