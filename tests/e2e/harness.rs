//! The testbed itself: a fault that did not happen would let every other test pass for nothing.

use std::{
    env,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use testbed::{Cluster, PATIENCE, Sandbox, TENANT};

use crate::support::*;

#[test]
fn the_control_plane_enforces_rights_audits_restarts_and_restores() {
    let world = World::bare(Options { audit: true, ..Options::default() });
    let operator = world.api_of("refguard").unwrap();
    assert_eq!(Refusal::code(&operator.list(SECRET, "").unwrap_err()), Some(403));
    world.grant("refguard", &json!([rule("", "secrets", "list")])).unwrap();
    operator.list(SECRET, "").unwrap();
    assert_eq!(world.audit("refguard").unwrap().iter().filter(|event| event["verb"] == "list").count(), 2);
    world.grant("refguard", &json!([])).unwrap();
    assert_eq!(Refusal::code(&operator.list(SECRET, "").unwrap_err()), Some(403));
    assert!(world.api_of(TENANT).unwrap().list(SECRET, "").is_err());

    let before = world.secret("default", "before");
    world.snapshot_etcd().unwrap();
    let after = world.secret("default", "after");
    world.restart_api_server().unwrap();
    assert_mentions(&world.kubectl(&["get", "secrets"]), &["before", "after"]);
    world.restore_etcd().unwrap();
    assert!(world.exists(&before) && !world.exists(&after));

    let _collectors = world.collectors();
    world.set_owner(&world.secret("default", "after"), &before);
    world.delete(&before);
    world.gone(&after);
}

#[test]
fn the_proxy_injects_each_fault() {
    let world = World::bare(Options::default());
    let proxy = Proxy::start(&world, "admin").unwrap();
    let api = proxy.api().unwrap();
    let secret = world.secret("default", "a");
    let touch = |value: &str| json!({"metadata": {"labels": {"touched": value}}});
    let touched = |object: &Value| object["metadata"]["labels"]["touched"].clone();

    let refusing = proxy.inject(On::list("secrets").namespace("default").times(1), Fault::Status(429));
    api.list(SECRET, "").unwrap();
    assert_eq!(Refusal::code(&api.list(SECRET, "default").unwrap_err()), Some(429));
    api.list(SECRET, "default").unwrap();
    assert_eq!((refusing.hits(), proxy.requests(&On::list("secrets")).len()), (1, 3));

    for (fault, written) in [(Fault::Cut, Value::Null), (Fault::Truncate, json!("yes"))] {
        let _rule = proxy.inject(On::patch("secrets").name("a"), fault);
        assert_eq!(Refusal::code(&api.patch(&secret, &touch("yes")).unwrap_err()), None);
        assert_eq!(touched(&world.get(&secret)), written, "{fault:?}");
    }
    for (fault, value, written) in [(Fault::Hold, "held", false), (Fault::Freeze, "frozen", true)] {
        let rule = proxy.inject(On::patch("secrets"), fault);
        thread::scope(|scope| {
            let patch = scope.spawn(|| api.patch(&secret, &touch(value)));
            rule.struck(1).unwrap();
            assert_eq!((touched(&world.get(&secret)) == value, patch.is_finished()), (written, false));
            drop(rule);
            patch.join().unwrap().unwrap();
        });
    }

    let watch = api.watch(SECRET, "").unwrap();
    let next = || watch.next(PATIENCE).map(Option::unwrap);
    let under = |fault, value| {
        let rule = proxy.inject(On::watch("secrets"), fault);
        world.patch(&secret, &touch(value));
        rule.struck(1).unwrap();
        rule
    };
    drop(under(Fault::Lose, "lost"));
    let frozen = under(Fault::Freeze, "thawed");
    assert!(watch.next(Duration::from_millis(50)).unwrap().is_none());
    drop(frozen);
    assert_eq!(touched(&next().unwrap().object), "thawed");
    let (start, lag) = (Instant::now(), Duration::from_millis(300));
    drop(under(Fault::Lag(lag), "late"));
    assert!(next().unwrap().at >= start + lag);
    drop(under(Fault::Corrupt, "mangled"));
    assert!(next().unwrap_err().is::<serde_json::Error>());
    drop(under(Fault::Gone, "expired"));
    assert_eq!(next().unwrap().object["code"], 410);
    assert!(next().is_err());
}

/// Runs this same test in a child process, which starts a cluster and is then ended.
#[test]
fn nothing_outlives_the_process_that_started_it() {
    const CHILD: &str = "REFGUARD_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        let cluster = Cluster::start(Options::default()).unwrap();
        cluster.api_server(|server| server.signal(Signal::STOP)).unwrap();
        println!("\nleft {} {}", cluster.api_server(testbed::Process::id), cluster.kubeconfig().display());
        return thread::sleep(PATIENCE);
    }
    let sandbox = Sandbox::new().unwrap();
    let mut command = sandbox.command(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(CHILD, "1");
    let child = sandbox.spawn("child", &mut command).unwrap();
    let left = child.until("has a cluster", || child.printed("left ")).unwrap();
    let (server, kubeconfig) = left.split_once(' ').unwrap();
    // A process that has ended has no executable, even if nothing has reaped it yet.
    let traces = || [Path::new(&format!("/proc/{server}/exe")).exists(), Path::new(kubeconfig).exists()];
    assert_eq!(traces(), [true, true]);
    child.kill();
    wait_until("the server and its folder are gone", || traces() == [false, false]);
}
