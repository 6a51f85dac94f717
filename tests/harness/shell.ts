// A person's interactive shell, with job control, in a real terminal on a host.
import { Terminal } from "./terminal.ts";

export class Shell extends Terminal {
  static async start(host) {
    const env = { ...host.env, PS1: "ready$ ", HISTFILE: "/dev/null" };
    const shell = await new Shell().open(host.scope, ["bash", "--norc", "-i"], { cwd: host.project, env });
    await shell.showsPrompt();
    return shell;
  }

  async enter(line) {
    await this.type(line);
    await this.press("Enter");
  }

  showsPrompt() {
    return this.watch("the shell shows its prompt", (screen) => screen.trimEnd().endsWith("ready$"));
  }

  /** Waits for a line that is exactly this, which the command that was typed to print it is not. */
  showsLine(line) {
    return this.watch(`the terminal has the line ${line}`, (screen) =>
      screen.split("\n").some((shown) => shown.trimEnd() === line),
    );
  }
}
