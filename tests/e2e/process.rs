//! `refguard run` as a process: how it starts, logs, reports on itself and stops.

use std::{fs, io::Write, thread};

use testbed::Port;

use crate::support::*;

#[test]
fn a_failed_start_is_one_line_that_says_what_to_do() {
    let world = World::bare(Options::default());
    let nobody_listens = Port::free().unwrap();
    let server = json!({"server": format!("https://{nobody_listens}")});
    let unreachable = world.altered_kubeconfig("unreachable", server, json!({})).unwrap();

    let cases = [
        (world.sandbox().path("missing"), "--kubeconfig".to_owned()),
        (unreachable, nobody_listens.to_string()),
        (world.kubeconfig(), "refguard manifests crd".to_owned()),
    ];
    for (kubeconfig, advice) in cases {
        let operator = world.spawn_operator(&kubeconfig, &[]);
        assert_eq!(operator.exit().unwrap().code(), Some(1));
        assert_eq!(operator.log().lines().count(), 1, "{}", operator.log());
        assert_mentions(&operator.log(), &[&advice]);
    }
}

#[test]
fn json_logs_are_json_and_a_signal_stops_it_cleanly_with_everything_still_held() {
    let world = World::start();
    let secret = world.secret("default", "db");
    world.put(&POLICY.named("pods"), pods_hold_secrets());
    world.pod("default", "web", &["db"]);
    for signal in [Signal::TERM, Signal::INT] {
        let operator = world.operator(&["--log-format", "json"]);
        world.hold(&secret);
        world.barrier();
        operator.signal(signal).unwrap();
        assert!(operator.exit().unwrap().success(), "{}", operator.log());
        world.assert_held(&secret);

        assert_ne!(operator.log(), "");
        for line in operator.log().lines() {
            let entry: Value = line.parse().expect(line);
            assert!(entry["timestamp"].is_string() && entry["level"].is_string(), "{line}");
            assert_ne!(entry["level"], "ERROR", "{line}");
        }
    }
}

#[test]
fn metrics_follow_what_is_protected_held_dangling_and_paused() {
    let world = World::start();
    let (proxy, operator) = world.proxied_operator();
    let is = |series: &str, expected: f64| {
        metric(&operator, series, |value| (value - expected).abs() < 0.5);
    };
    let rises = |series: &str| metric(&operator, series, |value| value > 0.0);
    assert_eq!(["/healthz", "/readyz", "/other"].map(|path| operator.get(path).unwrap().0), [200, 200, 404]);
    world.policy("pods", pods_hold_secrets());
    let [held, live] = ["held-one", "live-one"].map(|name| world.secret("default", name));
    let pod = world.pod("default", "web", &["held-one", "live-one", "missing"]);
    world.protected(&live);
    world.hold(&held);

    is("refguard_leader", 1.0);
    is(r#"refguard_protected{kind="Secret"}"#, 2.0);
    is(r#"refguard_held{kind="Secret"}"#, 1.0);
    is(r#"refguard_dangling{policy="pods"}"#, 1.0);
    is(r#"refguard_policy_ready{policy="pods"}"#, 1.0);
    is(r#"refguard_policy_paused{policy="pods"}"#, 0.0);
    is("refguard_protect_seconds_count", 2.0);
    is("refguard_queue_depth", 0.0);
    rises(r#"refguard_oldest_hold_seconds{kind="Secret"}"#);
    let (_, text) = operator.get("/metrics").unwrap();
    assert!(!text.contains("held-one") && !text.contains("default"), "labels are not bounded:\n{text}");

    let broken = proxy.inject(On::list("pods"), Fault::Status(500));
    world.delete(&pod);
    rises(r#"refguard_confirmations_total{method="failed"}"#);
    let unwatched = proxy.inject(On::watch("pods"), Fault::Status(500));
    rises(r#"refguard_api_errors_total{code="500"}"#);
    rises(r#"refguard_watch_staleness_seconds{kind="Pod"}"#);
    is(r#"refguard_policy_paused{policy="pods"}"#, 1.0);
    is(r#"refguard_policy_ready{policy="pods"}"#, 0.0);
    assert_eq!(["/healthz", "/readyz"].map(|path| operator.get(path).unwrap().0), [200, 200]);

    drop((broken, unwatched));
    world.gone(&held);
    is(r#"refguard_policy_paused{policy="pods"}"#, 0.0);
    let unlisted = proxy.inject(On::resource("secrets"), Fault::Status(500));
    is(r#"refguard_policy_paused{policy="pods"}"#, 1.0);
    drop(unlisted);
    is("refguard_protected", 0.0);
    is("refguard_oldest_hold_seconds", 0.0);
    rises("refguard_release_seconds_count");
    rises(r#"refguard_confirmations_total{method="list"}"#);

    world.delete(&POLICY.named("pods"));
    wait("the policy's series are gone", || {
        ensure!(!operator.get("/metrics")?.1.contains(r#"policy="pods""#), "they are still there");
        Ok(())
    });
}

/// The loop logs a failed status write, so a log that nobody reads can stop it from outside.
#[test]
fn the_health_check_fails_while_the_work_loop_is_stuck() {
    let world = World::start();
    let (sandbox, proxy) = (world.sandbox(), world.proxy());
    let pipe = sandbox.path("pipe");
    Output::of(sandbox.command("mkfifo").arg(&pipe)).ok().unwrap();
    let mut unread = fs::File::options().read(true).write(true).open(&pipe).unwrap();
    let mut shell = sandbox.command("sh");
    shell.args(["-c", r#"exec "$@" 2>"$0""#]).arg(&pipe).arg(refguard());
    let operator = Operator::spawn_by(&world, shell, proxy.kubeconfig(), &[]).unwrap();
    operator.ready().unwrap();
    let is_healthy = |expected: bool| {
        let healthy = operator.get("/healthz").is_ok_and(|(code, _)| code == 200);
        (healthy == expected).then_some(()).context("it says otherwise")
    };

    thread::spawn(move || unread.write_all(&vec![b'\n'; 4 << 20]));
    let refusing = proxy.inject(On::patch("referencepolicies"), Fault::Status(500));
    let policy = world.put(&POLICY.named("pods"), pods_hold_secrets());
    wait("the health check fails", || is_healthy(false));
    operator.running().unwrap();

    drop(refusing);
    let _reader = sandbox.spawn("cat", sandbox.command("cat").arg(&pipe)).unwrap();
    wait("the health check passes", || is_healthy(true));
    world.ready(&policy);
}
