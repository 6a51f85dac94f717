fn main() -> std::process::ExitCode {
    beckon_relay::cli::main()
}
