use std::process::ExitCode;

fn main() -> ExitCode {
    // A hook runs on every tool call and must never exit 2, so it goes around the argument parser.
    let mut arguments = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned());
    if arguments.next().is_some_and(|command| command == "hook") {
        let rest: Vec<_> = arguments.collect();
        if !rest
            .iter()
            .any(|argument| argument == "--help" || argument == "-h")
        {
            return agent_bridge::hook::main(&rest);
        }
    }
    agent_bridge::commands::main()
}
