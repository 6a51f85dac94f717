fn main() -> std::process::ExitCode {
    beckon_relay::ops::cli::main()
}
