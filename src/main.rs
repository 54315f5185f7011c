fn main() -> std::process::ExitCode {
    agent_worker::main()
}
