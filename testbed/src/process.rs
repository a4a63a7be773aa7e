//! Child processes that cannot outlive us.

use std::{
    ffi::OsStr,
    fs::File,
    io::Write,
    os::unix::{fs::FileExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::{PATIENCE, eventually, within};

/// What would lead a child to some other cluster, or through a proxy.
const FOREIGN_SETTINGS: [&str; 6] = [
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
];

/// A temporary folder and a process group, both removed when this process ends, however it ends.
///
/// No destructor runs on `kill -9`, but the kernel does close pipes. The group's leader waits for
/// ours to close and then kills the group. The janitor waits for the leader's and removes the folder.
pub struct Sandbox {
    dir: PathBuf,
    leader: Child,
    janitor: Child,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("refguard-testbed-").tempdir()?.keep();
        let shell = |script: &str| {
            let mut shell = Command::new("sh");
            // A group that loses its parent while a member is stopped gets SIGHUP.
            shell.args(["-c", &format!("trap '' HUP; read -r _; {script}"), "sh"]).arg(&dir);
            shell.process_group(0).stderr(Stdio::null());
            shell
        };
        let mut leader = shell("kill -s KILL 0").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let janitor = shell(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#)
            .stdin(leader.stdout.take().context("the leader has no output")?)
            .stdout(Stdio::null())
            .spawn()?;
        Ok(Self { dir, leader, janitor })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// A command that dies with the sandbox and knows only the sandbox's own kubeconfig.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.leader.id().cast_signed()).stdin(Stdio::null());
        command.env("KUBECONFIG", self.path("kubeconfig")).env("KUBECACHEDIR", self.path("kubectl-cache"));
        command.env("KUBERC", "off");
        for name in FOREIGN_SETTINGS {
            command.env_remove(name);
        }
        command
    }

    /// Starts a long-running command, with its output in a log of its own.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let (log, _) = tempfile::Builder::new()
            .prefix(&format!("{name}-"))
            .suffix(".log")
            .append(true)
            .tempfile_in(&self.dir)?
            .keep()?;
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        let child =
            command.spawn().with_context(|| format!("starting {}", command.get_program().display()))?;
        Ok(Process { name: name.to_owned(), child: Mutex::new(child), log })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` closes the leader's input first.
        self.leader.wait().ok();
        self.janitor.wait().ok();
    }
}

/// A running child, killed on drop.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    /// Kept open, so that a failed test can show it even after the sandbox has gone.
    log: File,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        // Until it is reaped, the id cannot belong to another process.
        self.running()?;
        Ok(kill_process(Pid::from_child(&self.child.lock().unwrap()), signal)?)
    }

    /// `kill -9`, returning once the process is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        child.kill().and_then(|()| child.wait()).ok();
    }

    /// Fails, with the end of the log, if the process has exited.
    pub fn running(&self) -> Result<()> {
        let status = self.child.lock().unwrap().try_wait()?;
        ensure!(status.is_none(), "{} ended with {status:?}\n{}", self.name, self.log_tail());
        Ok(())
    }

    /// Waits for the process to end by itself.
    pub fn exit(&self) -> Result<ExitStatus> {
        eventually(&format!("{} exits", self.name), || {
            self.child.lock().unwrap().try_wait()?.context("it is still running")
        })
    }

    /// Waits until `check` passes, and gives up at once if the process dies.
    pub fn until<T>(&self, what: &str, check: impl FnMut() -> Result<T>) -> Result<T> {
        self.within(PATIENCE, what, check)
    }

    /// [`Self::until`], with a limit of the caller's choice.
    pub fn within<T>(&self, limit: Duration, what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
        let outcome = within(limit, &format!("{} {what}", self.name), || match self.running() {
            Ok(()) => check().map(Ok),
            Err(dead) => Ok(Err(dead)),
        });
        outcome.with_context(|| self.log_tail())?
    }

    /// Everything written to stdout and stderr so far.
    pub fn log(&self) -> String {
        let mut bytes = vec![0; self.log.metadata().unwrap().len().try_into().unwrap()];
        self.log.read_exact_at(&mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The rest of the first whole line of the log that starts with `prefix`.
    pub fn printed(&self, prefix: &str) -> Result<String> {
        let log = self.log();
        let rest = log.split_inclusive('\n').find_map(|line| line.strip_prefix(prefix)?.strip_suffix('\n'));
        Ok(rest.with_context(|| format!("it has not printed {prefix:?}"))?.to_owned())
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        format!(
            "--- end of the log of {} ---\n{}",
            self.name,
            lines[lines.len().saturating_sub(40)..].join("\n")
        )
    }

    /// The most memory that was ever resident, in bytes.
    pub fn peak_rss(&self) -> Result<u64> {
        peak_rss(self.id())
    }

    /// Resident memory now, in bytes.
    pub fn rss(&self) -> Result<u64> {
        Ok(proc(self.id())?.status()?.vmrss.context("it has ended")? * 1024)
    }

    /// User and system time so far, to a clock tick.
    pub fn cpu(&self) -> Result<Duration> {
        let stat = proc(self.id())?.stat()?;
        Ok(Duration::from_millis((stat.utime + stat.stime) * 1000 / procfs::ticks_per_second()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The most memory that any running process has had resident, in bytes.
pub fn peak_rss(id: u32) -> Result<u64> {
    Ok(proc(id)?.status()?.vmhwm.context("it has ended")? * 1024)
}

fn proc(id: u32) -> Result<procfs::process::Process> {
    Ok(procfs::process::Process::new(id.cast_signed())?)
}

/// What a finished command left behind.
#[derive(Debug)]
pub struct Output {
    pub command: String,
    /// `None` if it could not start or a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        Self::with_input(command, "")
    }

    pub fn with_input(command: &mut Command, input: &str) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let finished = command.spawn().and_then(|mut child| {
            let stdin = child.stdin.take();
            thread::scope(|scope| {
                // A command may exit without reading; its exit code tells.
                scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
                child.wait_with_output()
            })
        });
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let command = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match finished {
            Ok(done) => Self {
                command,
                code: done.status.code(),
                stdout: text(&done.stdout),
                stderr: text(&done.stderr),
            },
            Err(error) => Self { command, code: None, stdout: String::new(), stderr: error.to_string() },
        }
    }

    /// Its stdout, if it succeeded.
    pub fn ok(self) -> Result<String> {
        let Self { command, code, stdout, stderr } = self;
        ensure!(code == Some(0), "`{command}` ended with {code:?}\n{stdout}{stderr}");
        Ok(stdout)
    }
}
