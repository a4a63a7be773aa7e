//! The operator's protocol around the real core, in steps that can happen in any order.
//!
//! It visits only the targets that the index reports, and those whose confirmation or write
//! failed. So a missed wake-up leaves an object stuck, and the judge finds it.

mod confirm;
mod policies;
mod watch;
mod write;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    time::{Duration, Instant},
};

use fastrand::Rng;
use refguard::{
    api::{self, Key, Resource, Span},
    decide::{Basis, Need, Verdict, decide, may_need},
    index::{Index, Note},
};

use self::{
    confirm::Round,
    policies::Known,
    watch::Watch,
    write::{Action, Write},
};
use crate::{
    cluster::{Cluster, State},
    count,
    object::{Id, Kind, OWN_NAMESPACE},
};

pub struct Operator {
    rng: Rng,
    started: Instant,
    seconds: u64,
    /// The watches of these kinds, and perhaps that of policies, barely move for now.
    lagging: Vec<Kind>,
    policies_lag: bool,
    /// Requests outlive the process that sent them.
    writes: Vec<Write>,
    process: Process,
}

/// All that a restart loses.
struct Process {
    index: Index,
    policies: BTreeMap<&'static str, Known>,
    watches: BTreeMap<Resource, Watch>,
    queue: BTreeSet<Key>,
    proposals: HashMap<Key, Basis>,
    rounds: Vec<Round>,
    /// When each leak is due.
    leaks: BTreeMap<Key, u64>,
}

impl Process {
    fn new() -> Self {
        Self {
            index: Index::new(OWN_NAMESPACE),
            policies: BTreeMap::new(),
            watches: BTreeMap::new(),
            queue: BTreeSet::new(),
            proposals: HashMap::new(),
            rounds: Vec::new(),
            leaks: BTreeMap::new(),
        }
    }
}

impl Operator {
    pub fn new(rng: Rng) -> Self {
        let (started, process) = (Instant::now(), Process::new());
        Self {
            rng,
            started,
            seconds: 0,
            lagging: Vec::new(),
            policies_lag: false,
            writes: Vec::new(),
            process,
        }
    }

    pub fn choose_what_lags(&mut self) {
        let kinds = Kind::TARGETS.into_iter().chain([Kind::Namespace, Kind::CustomResourceDefinition]);
        self.lagging = kinds.filter(|_| self.rng.u8(..3) == 0).collect();
        self.policies_lag = self.rng.u8(..5) == 0;
        note!("-- lagging: {:?}, and policies: {}", self.lagging, self.policies_lag);
    }

    /// A target that is waiting for a confirmation, or under one.
    pub fn about_to_release(&self, cluster: &Cluster) -> Option<Id> {
        let confirming = self.process.rounds.iter().flat_map(|round| round.confirmation.targets());
        self.process.proposals.keys().chain(confirming).filter_map(|key| id_of(cluster.now(), key)).min()
    }

    /// Takes one random step, which may be a fault.
    pub fn stumble(&mut self, cluster: &mut Cluster) {
        match self.rng.u16(..400) {
            0..140 => {
                let (mut resources, is_fair) = (self.resources(), self.rng.u8(..8) == 0);
                resources.retain(|it| {
                    is_fair || !self.lagging.contains(&kind_of(it.kind)) && self.is_behind(cluster, *it)
                });
                if let Some(resource) = self.rng.choice(resources) {
                    self.advance_watch(cluster, resource);
                }
            }
            140..200 => {
                if let Some(key) = self.rng.choice(&self.process.queue).cloned() {
                    self.visit(&key);
                }
            }
            200..225 => self.begin_round(cluster),
            225..310 => self.advance_round(cluster, true),
            310..345 => self.land_write(cluster, true),
            345..360 if !self.policies_lag => {
                self.read_policies(cluster);
                if self.rng.u8(..4) > 0 {
                    self.check_policies(cluster);
                }
            }
            360..370 => self.record_status(cluster),
            370..385 => self.begin_sweep(cluster),
            385..395 => self.tick(1),
            395 => self.tick(5),
            396 | 397 => {
                let resource = self.rng.choice(self.resources()).expect("definitions are always watched");
                self.break_watch(resource);
            }
            399 if self.rng.bool() => {
                count("restarted");
                self.process = Process::new();
            }
            _ => {}
        }
        self.take_changes(cluster);
    }

    /// Does one round of all its work with no fault, and tells whether more is to come.
    pub fn catch_up(&mut self, cluster: &mut Cluster) -> bool {
        let progress = |cluster: &Cluster| {
            (cluster.revision(), cluster.policies.values().map(|it| it.version).collect::<Vec<_>>())
        };
        let before = progress(cluster);
        self.read_policies(cluster);
        self.check_policies(cluster);
        self.record_status(cluster);
        while let Some(resource) = self.resources().into_iter().find(|it| self.is_behind(cluster, *it)) {
            self.advance_watch(cluster, resource);
            self.take_changes(cluster);
        }
        self.take_changes(cluster);
        let was_busy = !self.writes.is_empty() || !self.process.rounds.is_empty();
        for key in mem::take(&mut self.process.queue) {
            self.visit(&key);
        }
        self.begin_round(cluster);
        self.begin_sweep(cluster);
        while !self.process.rounds.is_empty() {
            self.advance_round(cluster, false);
        }
        while !self.writes.is_empty() {
            self.land_write(cluster, false);
        }
        self.take_changes(cluster);
        self.tick(1);
        let Process { queue, proposals, leaks, .. } = &self.process;
        was_busy
            || progress(cluster) != before
            || !(queue.is_empty() && proposals.is_empty() && leaks.is_empty())
    }

    fn take_changes(&mut self, cluster: &Cluster) {
        let changes = self.process.index.take_changes();
        self.process.queue.extend(changes.targets);
        if changes.everything {
            self.process.queue.extend(self.process.index.targets(&Span::Cluster).map(|(key, _)| key.clone()));
        }
        if changes.notes.iter().any(|note| matches!(note, Note::Redefined(_))) {
            self.check_policies(cluster);
            self.take_changes(cluster);
        }
    }

    fn visit(&mut self, key: &Key) {
        let process = &mut self.process;
        process.queue.remove(key);
        let (verdict, due) = (decide(&process.index, key), process.leaks.remove(key));
        note!("  {key}: {verdict:?}");
        verdict.basis().into_iter().for_each(|basis| assert_foreseen(&process.index, basis));
        match verdict {
            Verdict::Settled | Verdict::Held => {}
            Verdict::Paused(_) => count("paused"),
            Verdict::Protect(marks) => self.send(key, Action::Protect(marks)),
            Verdict::Release { basis, .. } => drop(process.proposals.insert(key.clone(), basis)),
            Verdict::Leaked { after, basis, .. } => {
                let due = due.unwrap_or(self.seconds + after.as_secs());
                if due <= self.seconds {
                    process.proposals.insert(key.clone(), basis);
                }
                process.leaks.insert(key.clone(), due);
            }
        }
    }

    fn tick(&mut self, seconds: u64) {
        self.seconds += seconds;
        let due = self.process.leaks.iter().filter(|(_, due)| **due <= self.seconds);
        self.process.queue.extend(due.map(|(key, _)| key.clone()));
    }

    fn now(&self) -> Instant {
        self.started + Duration::from_secs(self.seconds)
    }

    fn resources(&self) -> Vec<Resource> {
        self.process.index.feeds().map(|feed| feed.reader.resource).collect()
    }
}

fn kind_of(kind: api::Kind) -> Kind {
    Kind::named(kind.name())
}

fn id_of(state: &State, key: &Key) -> Option<Id> {
    let is_it =
        |id: &&Id| (id.kind.name(), id.namespace, id.name) == (key.kind.name(), &key.namespace, &key.name);
    state.keys().find(is_it).copied()
}

/// The commands read only what `may_need` names, and then ask the same `decide`.
fn assert_foreseen(index: &Index, basis: &Basis) {
    let members = basis.versions.keys().filter_map(|key| Some((key, index.target(key)?)));
    let mut foreseen: Vec<_> = members.flat_map(|(key, record)| may_need(index, key, record)).collect();
    foreseen.extend(Resource::definitions().map(Need::all));
    for need in &basis.needs {
        assert!(
            foreseen.contains(need) || foreseen.contains(&Need::all(need.resource)),
            "{need:?} is unforeseen"
        );
    }
}
