// The relay's unit and the bridge's user service under a real systemd. It runs in namespaces and a control group of its
// own, and knows no unit of this machine's, so it starts nothing else.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { bareMachine, lightBridge, script } from "../../harness/bare.ts";
import { Device } from "../../harness/device.ts";
import { findProgram, Process, REPOSITORY } from "../../harness/process.ts";
import { RELAY } from "../../harness/relay.ts";
import { freePort, Scope } from "../../harness/scope.ts";
import { until } from "../../harness/wait.ts";

const scope = new Scope({ after });
const SYSTEMD = findProgram(["systemd"], ["/lib/systemd", "/usr/lib/systemd"]);
const disk = scope.directory();
const host = bareMachine(scope);
const address = `127.0.0.1:${await freePort()}`;

const CGROUPS = readFileSync("/proc/mounts", "utf8").match(/^\S+ (\S+) cgroup2 /m)[1];
const group = join(CGROUPS, `beckon-test-${process.pid}`);
mkdirSync(group);
scope.defer(() =>
  until("its control group is removed", () =>
    execFileSync("find", [group, "-depth", "-type", "d", "-delete"], { stdio: "pipe" }),
  ),
);

for (const folder of ["units", "bin", "lib", "etc", "work"]) mkdirSync(join(disk, folder));
copyFileSync(RELAY, join(disk, "bin/beckon-relay"));
copyFileSync(lightBridge(scope), join(disk, "bin/agent-bridge"));
copyFileSync(join(REPOSITORY, "packaging/beckon-relay.service"), join(disk, "units/beckon-relay.service"));
writeFileSync(
  join(disk, "etc/beckon-relay.env"),
  `BECKON_LISTEN=${address}\nBECKON_PUBLIC_URL=http://${address}\n`,
);
// It would change this machine's own setting.
script(join(host.tools, "loginctl"), "exit 1");
const UNITS = {
  "sysinit.target": "[Unit]\nDefaultDependencies=no",
  "basic.target": "[Unit]\nDefaultDependencies=no",
  "multi-user.target": "[Unit]\nWants=beckon-relay.service session.service",
  "beckon-relay.service.d/log.conf": `[Service]\nStandardOutput=append:${disk}/relay.log`,
  "session.service": `[Service]\nExecStart=${SYSTEMD} --user\nDelegate=yes\nRuntimeDirectory=session\nEnvironment=HOME=${host.home} XDG_RUNTIME_DIR=/run/session`,
};
mkdirSync(join(disk, "units/beckon-relay.service.d"));
for (const [name, text] of Object.entries(UNITS)) writeFileSync(join(disk, "units", name), `${text}\n`);

// The user's manager gets a folder of units that has only its default target.
const INIT = `set -e
mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /dev/shm; mount -t cgroup2 cgroup2 /sys/fs/cgroup; mount -o bind,ro /proc/sys /proc/sys
mount -t overlay overlay -o lowerdir=/etc,upperdir=${disk}/etc,workdir=${disk}/work /etc
mount --bind ${disk}/lib /var/lib; mount --bind ${disk}/bin /usr/local/bin
for folder in /etc/systemd /etc/xdg /usr/lib/systemd/user /usr/lib/systemd/*-generators; do [ ! -d $folder ] || mount -t tmpfs tmpfs $folder; done
echo '[Unit]' | tee /usr/lib/systemd/user/basic.target /usr/lib/systemd/user/app.slice > /usr/lib/systemd/user/default.target
exec env -i container=test SYSTEMD_UNIT_PATH=${disk}/units setpriv --bounding-set=-sys_time,-sys_module,-sys_boot ${SYSTEMD} --unit=multi-user.target --log-target=null --show-status=no`;

async function boot() {
  const unshare = [
    "unshare",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
    "--cgroup",
    "--uts",
    "--ipc",
    "sh",
    "-c",
    INIT,
  ];
  const machine = new Process(
    scope,
    ["/bin/sh", "-c", `echo $$ > ${group}/cgroup.procs && exec "$@"`, "sh", ...unshare],
    { env: { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" } },
  );
  await until("the relay's unit answers", async () => (await fetch(`http://${address}/healthz`)).ok, {
    seen: () => machine.output,
  });
  const init = readFileSync(`/proc/${machine.pid}/task/${machine.pid}/children`, "utf8").trim();
  const env = { ...host.env, PATH: `/usr/local/bin:${host.env.PATH}`, XDG_RUNTIME_DIR: "/run/session" };
  const sh = async (line) => {
    const { code, stdout, stderr } = await new Process(
      scope,
      ["nsenter", "--target", init, "--mount", "--pid", "sh", "-c", line],
      { env },
    ).exited();
    assert.equal(code, 0, `${line}: ${stderr}`);
    return stdout.trim();
  };
  await until("the user's manager answers", () => sh("systemctl --user show-environment"));
  const cutPower = async () => {
    process.kill(Number(init), "SIGKILL");
    await machine.exited();
    execFileSync("find", [group, "-mindepth", "1", "-depth", "-type", "d", "-delete"]);
  };
  return { sh, cutPower };
}

test("the relay and a host come back after a power cut, a crash and a restart, with nobody there", async () => {
  let { sh, cutPower } = await boot();
  assert.notEqual(await sh("ps -o uid= -p $(systemctl show --value -p MainPID beckon-relay)"), "0");
  const [, link] = readFileSync(join(disk, "relay.log"), "utf8").match(/agent-bridge setup '([^']+)'/);
  const printed = await sh(`agent-bridge setup '${link}' --service --no-publish`);
  const device = await Device.pair(scope, undefined, printed.match(/http\S+#beckon-device\S+/)[0]);
  const isOnlineSince = (time) =>
    until("the host is online", () =>
      [...device.client.fleet.hosts.values()].some(({ view }) => view.online && view.since >= time),
    );
  const serviceHasDaemon = () =>
    until("the daemon is the service's", async () => {
      const [service, daemon] = [
        await sh("systemctl --user show --value -p MainPID agent-bridge"),
        JSON.parse(await sh("agent-bridge status --json")).pid,
      ];
      // A daemon that a command has started holds on until it ends.
      if (Number(service) !== daemon) await sh("agent-bridge daemon stop; sleep 3");
      return Number(service) === daemon && daemon;
    });

  await cutPower();
  const rebooted = Date.now();
  ({ sh, cutPower } = await boot());
  await isOnlineSince(rebooted);

  const crashed = Date.now();
  await sh(`kill -9 ${await serviceHasDaemon()}`);
  await isOnlineSince(crashed + 500);
  await sh("agent-bridge daemon restart");
  await serviceHasDaemon();

  await sh("agent-bridge uninstall");
  assert.equal(await sh("systemctl --user show --value -p LoadState agent-bridge"), "not-found");
  await cutPower();
});
