//! The command line, with a snapshot of what each command shows a person.

/// Compares a session with `snapshots/NAME.snap`. To accept a change, run with `INSTA_UPDATE=always`.
macro_rules! snapshot {
    ($name:literal, $terminal:expr) => {
        let filters = vec![
            (r"(for |   )\d+[sm]\b", "${1}[age]"),
            (r"https?://127\.0\.0\.1:\d+", "[server]"),
            (r"/\S*/refguard-testbed-\w+/", ""),
            (r"-\w{6}\.json", "-[random].json"),
        ];
        insta::with_settings!({filters => filters, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!($name, $terminal.take());
        });
    };
}

mod check;
mod connecting;
mod drain;
mod files;
mod list;
mod rbac;
mod release;
mod undelete;
mod usage;
mod why;

use std::{cell::RefCell, fmt::Write, fs, path::PathBuf, process::Command};

use testbed::Sandbox;

use crate::support::*;

const PASSWORD: &str = "aHVudGVyMg==";

/// Runs commands in a sandbox's folder, and keeps what a user would have seen.
struct Terminal<'a> {
    sandbox: &'a Sandbox,
    kubeconfig: PathBuf,
    screen: RefCell<String>,
}

impl<'a> Terminal<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, kubeconfig: sandbox.path("kubeconfig"), screen: RefCell::default() }
    }

    /// For a user with only these rights, and that to list policies.
    fn of_tenant(world: &'a World, rules: &[Value]) -> Self {
        let rules = [rules, &[rule("refguard.io", "referencepolicies", "list")]].concat();
        world.grant(testbed::TENANT, &json!(rules)).unwrap();
        Self { kubeconfig: world.kubeconfig_of(testbed::TENANT), ..Self::new(world.sandbox()) }
    }

    /// `line` has its arguments separated by spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(refguard());
        command.args(line.split(' ')).env("KUBECONFIG", &self.kubeconfig).current_dir(self.sandbox.path(""));
        command
    }

    #[track_caller]
    fn run(&self, line: &str, code: i32) -> String {
        self.answer(line, "", code)
    }

    /// Runs a command with `input` on stdin, and returns its stdout.
    #[track_caller]
    fn answer(&self, line: &str, input: &str, code: i32) -> String {
        let output = Output::with_input(&mut self.command(line), input);
        assert_eq!(output.code, Some(code), "{output:#?}");
        let shown = format!("{}{}", output.stdout, output.stderr);
        assert!(!shown.contains(PASSWORD) && !shown.contains("hunter2"), "a Secret's data is shown: {shown}");
        assert!(!shown.contains('\u{1b}'), "an escape sequence reached a pipe: {shown:?}");
        writeln!(self.screen.borrow_mut(), "$ refguard {line}\n{shown}").unwrap();
        output.stdout
    }

    /// What a command prints under `-o json`, which stays off the screen.
    #[track_caller]
    fn data(&self, line: &str) -> Value {
        let output = Output::of(&mut self.command(&format!("{line} -o json")));
        output.stdout.parse().unwrap_or_else(|_| panic!("{output:#?}"))
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.sandbox.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn take(&self) -> String {
        self.screen.take()
    }
}

/// A Secret with data that no output may show.
fn secret(world: &World, namespace: &str, name: &str) -> Key {
    world.apply(&SECRET.at(namespace, name).with(json!({"data": {"password": PASSWORD}})))
}

/// A held Secret in `default`, and the Pod that holds it.
fn held_secret(world: &World, name: &str) -> (Key, Key) {
    let (secret, pod) = (secret(world, "default", name), world.pod("default", name, &[name]));
    world.hold(&secret);
    (secret, pod)
}

/// Runs the first kubectl command in `text` that starts with `verb`, as a user would paste it.
#[track_caller]
fn paste(world: &World, text: &str, verb: &str) {
    let mut commands = text.lines().filter_map(|line| line.trim().strip_prefix("kubectl "));
    let command = commands.find(|it| it.starts_with(verb)).unwrap_or_else(|| panic!("no {verb} in {text}"));
    world.kubectl(&command.split(' ').collect::<Vec<_>>());
}
