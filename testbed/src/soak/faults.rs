//! The operators under test, and what goes wrong for them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;

use super::{
    Settings,
    lane::{Lane, USER},
    record::Record,
};
use crate::{
    Cluster, OPERATOR_USERS, Operator, Signal, eventually,
    proxy::{Fault, On, Proxy, Rule},
};

/// The mean number of churn steps from one fault to the next.
const STEPS_PER_FAULT: u32 = 100;
/// Only a confirmation stands between a late referrer and a loss, so referrers are late much of the time.
const STEPS_PER_BLIND_SPELL: u32 = 60;
const BLIND_SPELL: Duration = Duration::from_secs(1);

struct Replica {
    operator: Operator,
    born: Instant,
    proxy: Proxy,
}

/// A fault in force.
enum Active {
    Rule(Rule),
    Frozen(usize),
    Mistake(Lane),
}

pub struct Faults<'a> {
    cluster: &'a Cluster,
    settings: &'a Settings,
    rng: Rng,
    replicas: Vec<Replica>,
    /// Each with the time at which it ends.
    active: Vec<(Instant, Active)>,
    pub injected: usize,
}

impl<'a> Faults<'a> {
    pub fn start(cluster: &'a Cluster, settings: &'a Settings, rng: Rng) -> Result<Self> {
        let mut faults =
            Self { cluster, settings, rng, replicas: Vec::new(), active: Vec::new(), injected: 0 };
        for user in OPERATOR_USERS.into_iter().take(settings.replicas) {
            let proxy = Proxy::start(cluster, user)?;
            let operator = faults.spawn(&proxy)?;
            operator.ready()?;
            faults.replicas.push(Replica { operator, born: Instant::now(), proxy });
        }
        Ok(faults)
    }

    /// Ends the faults that are due, and now and then starts one.
    pub fn step(&mut self, record: &mut Record, may_kill: bool) -> Result<()> {
        self.lift(|ends| ends <= Instant::now())?;
        if self.rng.u32(..STEPS_PER_BLIND_SPELL) == 0 {
            let blind =
                self.replicas.iter().map(|replica| replica.proxy.inject(On::watch("users"), Fault::Freeze));
            self.active.extend(blind.map(|rule| (Instant::now() + BLIND_SPELL, Active::Rule(rule))));
        }
        if self.rng.u32(..STEPS_PER_FAULT) != 0 {
            return Ok(());
        }
        self.injected += 1;
        let rng = &mut self.rng;
        let replica = rng.usize(..self.replicas.len());
        // One in ten outlasts a confirmation, a call's deadline and the lease.
        let longest = if rng.u8(..10) == 0 { 25_000 } else { 4_000 };
        let span = Duration::from_millis(rng.u64(200..longest));
        let failures = [&Fault::FAILURES[..], &[Fault::Freeze, Fault::Gone]].concat();
        let failure = failures[rng.usize(..failures.len())];
        let resource = ["users", "users", "things", "secrets", "referencepolicies"][rng.usize(..5)];
        let lane = Lane::ALL[rng.usize(..Lane::ALL.len())];
        let inject = |on, fault| Active::Rule(self.replicas[replica].proxy.inject(on, fault));
        let active = match rng.u8(..100) {
            0..20 => inject(On::watch(resource), Fault::Freeze),
            20..35 => inject(On::watch(resource), Fault::Lag(span / 2)),
            35..50 => inject(On::watch(resource), failure),
            50..58 => inject(On::list(resource), failure),
            58..66 => inject(On::list(resource), Fault::Lag(span / 2)),
            66..76 => inject(On::patch(resource), failure),
            76..79 => inject(On::any(), Fault::Cut),
            79..82 => inject(On::resource("leases"), failure),
            82..87 => {
                let mut policy = lane.policy();
                policy["spec"]["referrers"] = json!([USER.with(json!({"apiVersion": "wrong.example/v1"}))]);
                self.cluster.api.apply(&policy)?;
                Active::Mistake(lane)
            }
            87..93 if may_kill => return self.kill(replica),
            87..98 => {
                self.replicas[replica].operator.signal(Signal::STOP)?;
                Active::Frozen(replica)
            }
            _ => return self.restart_api_server(record),
        };
        self.active.push((Instant::now() + span, active));
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.lift(|_| true)
    }

    /// Each operator's resident memory and age. Fails if one has died by itself.
    pub fn memory(&self) -> Result<String> {
        let describe = |replica: &Replica| {
            replica.operator.running()?;
            replica.proxy.forget_requests();
            Ok(format!("{} KiB ({} s)", replica.operator.rss()? / 1024, replica.born.elapsed().as_secs()))
        };
        Ok(self.replicas.iter().map(describe).collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub fn finish(self, show_logs: bool) -> Result<()> {
        for Replica { operator, .. } in &self.replicas {
            operator.running()?;
            if show_logs {
                println!("{}", operator.log_tail());
            }
        }
        Ok(())
    }

    fn lift(&mut self, is_due: impl Fn(Instant) -> bool) -> Result<()> {
        for (_, active) in self.active.extract_if(.., |(ends, _)| is_due(*ends)) {
            match active {
                Active::Rule(rule) => drop(rule),
                Active::Frozen(replica) => self.replicas[replica].operator.signal(Signal::CONT)?,
                Active::Mistake(lane) => drop(self.cluster.api.apply(&lane.policy())?),
            }
        }
        Ok(())
    }

    fn spawn(&self, proxy: &Proxy) -> Result<Operator> {
        let args: &[_] = if self.settings.replicas > 1 { &["--leader-elect"] } else { &[] };
        Operator::spawn(self.cluster, &self.settings.refguard, proxy.kubeconfig(), args)
    }

    fn kill(&mut self, replica: usize) -> Result<()> {
        self.replicas[replica].operator.running()?;
        self.replicas[replica].operator.kill();
        self.active.retain(|(_, active)| !matches!(active, Active::Frozen(frozen) if *frozen == replica));
        // An operator that cannot reach the server as it starts exits, which would read as a crash.
        self.stop()?;
        let operator = self.spawn(&self.replicas[replica].proxy)?;
        operator.until("is up", || operator.get("/healthz").map(drop))?;
        (self.replicas[replica].operator, self.replicas[replica].born) = (operator, Instant::now());
        Ok(())
    }

    /// A new API server cannot replay what the old one did not deliver, so writes wait meanwhile.
    fn restart_api_server(&self, record: &mut Record) -> Result<()> {
        let writes = || On::any().when(|request| matches!(request.verb, "patch" | "delete"));
        let refused = self.replicas.iter().map(|replica| replica.proxy.inject(writes(), Fault::Cut));
        let _refused: Vec<_> = refused.collect();
        eventually("the writes that had passed the proxies are answered", || {
            let open: usize =
                self.replicas.iter().map(|replica| replica.proxy.open_requests(&writes())).sum();
            ensure!(open == 0, "{open} are not");
            Ok(())
        })?;
        record.catch_up()?;
        self.cluster.restart_api_server()?;
        record.reconnect()
    }
}
