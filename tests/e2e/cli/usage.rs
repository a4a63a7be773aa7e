//! What holds for every command, with no cluster.

use std::{os::unix::fs::symlink, process::Stdio};

use super::*;

const COMMANDS: [&str; 11] = [
    "run",
    "why",
    "list",
    "graph",
    "undelete",
    "release",
    "check",
    "rbac",
    "manifests",
    "drain",
    "completion",
];

#[test]
fn each_command_has_help_with_examples_and_its_flags_are_in_the_manual() {
    let sandbox = Sandbox::new().unwrap();
    let terminal = Terminal::new(&sandbox);
    let manual = read("docs/commands.md");
    for name in COMMANDS {
        let help = terminal.run(&format!("{name} --help"), 0);
        assert_mentions(&help, &["Examples:", &format!("refguard {name}")]);
        let flags = help.split_whitespace().filter(|word| word.starts_with("--") && *word != "--help");
        assert_mentions(&manual, &flags.map(|flag| flag.trim_end_matches(',')).collect::<Vec<_>>());
    }
}

#[test]
fn a_wrong_command_line_exits_with_2_before_any_cluster_is_needed() {
    let sandbox = Sandbox::new().unwrap();
    let terminal = Terminal::new(&sandbox);
    let lines = [
        "why",
        "why secret",
        "why secret/shop/db",
        "why secret/a secret/b",
        "release",
        "release secret/db --all",
        "release secret/db --force",
        "release --all --force --yes -n shop",
        "drain --yes -n shop",
        "run -n shop",
        "list -o wide",
        "check",
        "drain --timeout=soon",
    ];
    for line in lines {
        terminal.run(line, 2);
    }
    terminal.run("why secret/db", 1);
    assert_mentions(&terminal.take(), &["KIND/NAME", "there is no kubeconfig"]);
}

#[test]
fn kubectl_runs_it_as_a_plugin() {
    let sandbox = Sandbox::new().unwrap();
    symlink(refguard(), sandbox.path("kubectl-refguard")).unwrap();
    let mut kubectl = sandbox.command(testbed::binaries::Tool::Kubectl.path().unwrap());
    let help =
        Output::of(kubectl.args(["refguard", "why", "--help"]).env("PATH", sandbox.path(""))).ok().unwrap();
    assert_mentions(&help, &["Usage: kubectl refguard why"]);
}

#[test]
fn bash_completes_a_command() {
    let sandbox = Sandbox::new().unwrap();
    let script = Terminal::new(&sandbox).run("completion bash", 0);
    let ask = "COMP_WORDS=(refguard und); COMP_CWORD=1; _refguard refguard und refguard; echo $COMPREPLY";
    assert_eq!(
        Output::with_input(&mut sandbox.command("bash"), &format!("{script}\n{ask}")).stdout,
        "undelete\n"
    );
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::new().unwrap();
    let terminal = Terminal::new(&sandbox);
    terminal.write("policy.yaml", files::POLICY_YAML);
    for line in
        ["manifests crd", "completion zsh", "rbac --offline -f policy.yaml", "check --offline -f policy.yaml"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = terminal.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}
