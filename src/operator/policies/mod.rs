//! Follows each ReferencePolicy from apply to Ready, and from delete to gone.
//!
//! ```text
//! watched ─► check ─► drain finalizer ─► guardedKinds ─► (targets are protected) ─► Ready
//! deleted or edited ─► (targets are released) ─► sweep ─► guardedKinds ─► drain finalizer
//! ```

mod check;
mod readiness;
mod recount;
mod status;
mod store;
mod sweep;
mod verification;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use kube::ResourceExt;

use self::{
    check::Check, readiness::Readiness, recount::Recount, store::Store, sweep::Sweep,
    verification::Verification,
};
use super::{Admission, Context, Scene, Targets, mirror::Mirror};
use crate::{
    api::{Counts, Kind, Mode, Name, OnDelete, ReferencePolicy, Resource},
    cluster::Error,
    compile::Compiled,
    decide::{Census, Findings, Listing, Need},
    index::{Health, Policy, Update},
};

const CONCURRENT_CHECKS: usize = 4;
/// How long lists wait for checks that are under way.
const CHECKS_AWAITED: Duration = Duration::from_millis(300);
/// How long the first checks wait for the watches that would tell them of a new kind.
const DEFINITIONS_AWAITED: Duration = Duration::from_secs(1);

pub(super) enum Message {
    Watched(Box<Update<ReferencePolicy>>),
    Listed(Result<Listing, Error>),
    Done { name: Name, uid: String, outcome: Outcome },
}

pub(super) enum Outcome {
    Checked { generation: Option<i64>, compiled: Result<Box<Compiled>, Error> },
    Swept { kind: Kind, needs: BTreeSet<Need>, findings: Result<Findings, Error> },
    Stored(Result<Box<ReferencePolicy>, Error>),
}

impl Message {
    /// Whether a policy has just been found right, and so has its rights.
    pub fn is_a_passed_check(&self) -> bool {
        let Self::Done { outcome: Outcome::Checked { compiled, .. }, .. } = self else { return false };
        compiled.as_ref().is_ok_and(|compiled| compiled.problems.is_empty())
    }
}

pub(super) struct Policies {
    mirror: Mirror<ReferencePolicy>,
    /// Has the same names as the mirror, and so does the index once it has [`Self::views`].
    tracked: BTreeMap<Name, Tracked>,
    started: Instant,
    verification: Verification,
    recount: Recount,
}

#[derive(Default)]
struct Tracked {
    uid: String,
    check: Check,
    sweep: Sweep,
    store: Store,
    readiness: Readiness,
    census: Census,
}

/// One policy, both as it is stored and as the index knows it.
struct Case<'a> {
    scene: &'a Scene<'a>,
    targets: &'a Targets,
    object: &'a ReferencePolicy,
    policy: &'a Policy,
}

/// Runs a task for one policy.
fn spawn<F>(context: &Context, object: &ReferencePolicy, task: impl FnOnce(Context) -> F)
where
    F: Future<Output = Outcome> + Send + 'static,
{
    let (name, uid) = (object.name_any().into(), object.uid().unwrap_or_default());
    context.spawn(|context| {
        let task = task(context);
        async move { Message::Done { name, uid, outcome: task.await } }
    });
}

fn denies(object: &ReferencePolicy) -> bool {
    object.spec.on_delete == OnDelete::Deny && object.spec.mode == Mode::Enforce && !object.is_deleted()
}

impl Policies {
    pub fn start(context: &Context) -> Self {
        context.mirror(None, Message::Watched);
        Self {
            mirror: Mirror::default(),
            tracked: BTreeMap::new(),
            started: Instant::now(),
            verification: Verification::default(),
            recount: Recount::default(),
        }
    }

    pub fn handle(&mut self, scene: &Scene<'_>, targets: &Targets, message: Message) {
        match message {
            Message::Watched(update) => self.watched(*update),
            Message::Listed(listed) => self.verification.finish(&self.mirror.objects, listed),
            Message::Done { name, uid, outcome } => {
                let Some(tracked) = self.tracked.get_mut(&name).filter(|it| it.uid == uid) else { return };
                match outcome {
                    Outcome::Checked { generation, compiled } => tracked.check.finish(generation, compiled),
                    Outcome::Swept { kind, needs, findings } => {
                        let policy = scene.index.policies().iter().find(|policy| policy.name == name);
                        if let Some((object, policy)) = self.mirror.objects.get(&name).zip(policy) {
                            tracked.sweep.finish(
                                &Case { scene, targets, object, policy },
                                kind,
                                &needs,
                                &findings,
                            );
                        }
                    }
                    Outcome::Stored(reply) => {
                        tracked.store.finish(&name, reply.as_ref().err());
                        if let Ok(object) = reply {
                            self.mirror.written(name, *object);
                        }
                    }
                }
            }
        }
    }

    fn watched(&mut self, update: Update<ReferencePolicy>) {
        self.mirror.apply(update);
        let objects = &self.mirror.objects;
        self.tracked.retain(|name, it| {
            objects.get(name).is_some_and(|object| object.uid().as_ref() == Some(&it.uid))
        });
        for (name, object) in objects {
            let new = || Tracked { uid: object.uid().unwrap_or_default(), ..Tracked::default() };
            self.tracked.entry(name.clone()).or_insert_with(new);
        }
    }

    fn all_mut(&mut self) -> impl Iterator<Item = (&ReferencePolicy, &mut Tracked)> {
        self.mirror.objects.values().zip(self.tracked.values_mut())
    }

    /// The policies as the index is to see them.
    pub fn views(&self, admission: &Admission) -> Vec<Policy> {
        let views = self.mirror.objects.values().zip(self.tracked.values()).map(|(object, tracked)| {
            let mut policy = tracked.check.view(object);
            tracked.sweep.narrow(object, &mut policy);
            // With the watch down, any of them may have been edited.
            policy.paused |= !self.mirror.is_synced();
            policy.ready &= readiness::denial(object, &policy, admission).is_none();
            policy
        });
        views.collect()
    }

    pub fn tend(&mut self, scene: &Scene<'_>, targets: &Targets, admission: &Admission) {
        self.start_checks(scene);
        let may_write = scene.authority.leads && self.mirror.is_synced();
        let mut counted = self.recount.advance(scene);
        let all = self.mirror.objects.values().zip(self.tracked.values_mut());
        for ((object, tracked), policy) in all.zip(scene.index.policies()) {
            let case = Case { scene, targets, object, policy };
            tracked.sweep.tend(&case, &tracked.check);
            if let Some(census) = counted.remove(&policy.name) {
                tracked.census = census;
            }
            // Whoever waits for Ready reads the counts next, so these cannot follow late.
            if tracked.readiness.assess(&case, &tracked.check, admission) {
                self.recount.leave_out(&policy.name);
                tracked.census = Census::of(scene.index, policy);
            }
            if may_write && let Some(status) = status::wanted(&case, tracked) {
                tracked.store.tend(&case, &status, &tracked.census);
            }
        }
    }

    fn start_checks(&mut self, scene: &Scene<'_>) {
        let mut definitions =
            Resource::definitions().into_iter().filter_map(|resource| scene.index.feed(resource));
        if definitions.any(|feed| feed.health == Health::Listing)
            && scene.now < self.started + DEFINITIONS_AWAITED
        {
            return;
        }
        // One that hangs gives up its place.
        let room = CONCURRENT_CHECKS.saturating_sub(self.prompt_checks(scene.now).count());
        let due = self.all_mut().filter(|(object, tracked)| tracked.check.is_due(object, scene.now));
        due.take(room).for_each(|(object, tracked)| tracked.check.begin(scene, object));
    }

    fn prompt_checks(&self, now: Instant) -> impl Iterator<Item = &Check> {
        let checks = self.tracked.values().map(|tracked| &tracked.check);
        checks.filter(move |check| check.running_since().is_some_and(|since| now < since + CHECKS_AWAITED))
    }

    /// Whether a policy's first check is about to finish.
    pub fn expects_more(&self, now: Instant) -> bool {
        self.prompt_checks(now).any(|check| !check.has_finished())
    }

    pub fn index_changed(&mut self) {
        self.recount.schedule();
    }

    /// A call about this kind was refused, so the policies that name it are checked again.
    pub fn suspect(&mut self, kind: Kind) {
        for (_, tracked) in self.all_mut().filter(|(object, _)| object.kinds().any(|named| named == kind)) {
            tracked.check.suspect();
        }
    }

    /// A CRD or APIService has changed in this group or, if there is none, perhaps in any.
    pub fn redefined(&mut self, group: Option<&str>) {
        let concerns =
            |object: &ReferencePolicy| object.kinds().any(|kind| group.is_none_or(|it| it == kind.group()));
        for (_, tracked) in self.all_mut().filter(|(object, _)| concerns(object)) {
            tracked.check.redefined(group.is_some());
        }
    }

    pub fn verify(&mut self, scene: &Scene<'_>) {
        self.verification.begin(scene);
    }

    pub fn verified_at(&self) -> Option<Instant> {
        self.verification.passed
    }

    pub fn are_watched(&self) -> bool {
        self.mirror.is_synced()
    }

    /// They are watched, and the first check of each has ended, well or badly.
    pub fn are_known(&self) -> bool {
        self.are_watched() && self.tracked.values().all(|tracked| tracked.check.has_finished())
    }

    /// Whether a policy of this name exists that enforces, or has yet to clean up after having done so.
    pub fn may_write(&self, name: &str) -> bool {
        let object = self.mirror.objects.get(name);
        object.is_some_and(|it| it.spec.mode == Mode::Enforce || !it.guarded_kinds().is_empty())
    }

    pub fn denies(&self, name: &str) -> bool {
        self.mirror.objects.get(name).is_some_and(denies)
    }

    /// Whether it is Ready, and its counts.
    pub fn summary(&self, name: &str) -> (bool, Counts) {
        self.tracked.get(name).map_or_default(|it| (it.readiness.is_ready(), it.census.counts))
    }
}
