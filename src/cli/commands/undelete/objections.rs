//! The cases in which a new uid, or a moment's absence, would do harm.

use itertools::Itertools;

use crate::{
    api::{Key, Kind, Resource, Span, marks::Marks},
    cli::{
        output::{count, printable},
        read::{Home, Scan, Sighting, Spotter, View},
        session::Session,
    },
    compile::{Catalog, Presence},
    extract::Record,
};

pub struct Review {
    pub harms: Vec<String>,
    /// What could not be checked.
    pub unknowns: Vec<String>,
    /// The finalizers that the copy starts with.
    pub marks: Marks,
}

pub async fn review(session: &Session, catalog: &Catalog, held: &Sighting) -> Review {
    let mut review = Review { harms: Vec::new(), unknowns: Vec::new(), marks: held.record.marks() };
    review.harms.extend(plain_harms(&held.key, &held.record));
    review.namespace(session, held).await;
    if held.key.kind.is("", "Service") {
        review.endpoints(session, &held.key).await;
    }
    if review.harms.is_empty() {
        review.owners(session, catalog, held).await;
        review.dependents(session, catalog, held).await;
        if let Err(error) = review.references(session, held).await {
            review.unknowns.push(format!("{error:#}"));
        }
    }
    review.unknowns = review.unknowns.into_iter().unique().collect();
    review
}

/// Those that show in the object itself.
pub fn plain_harms(key: &Key, record: &Record) -> Vec<String> {
    let others = record.other_finalizers().map(printable);
    let others =
        others.map(|name| format!("it has the finalizer `{name}`, whose controller must finish first"));
    by_kind(key.kind).map(str::to_owned).into_iter().chain(others).collect()
}

fn by_kind(kind: Kind) -> Option<&'static str> {
    Some(match (kind.group(), kind.name()) {
        ("", "PersistentVolumeClaim" | "PersistentVolume") => {
            "claims and volumes are bound by uid, and the data could be reclaimed"
        }
        ("", "ServiceAccount") => "its tokens are bound to its uid, and would not work with a copy",
        ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            "its contents are being deleted, and a copy would not bring them back"
        }
        ("", "Node" | "Pod") => "a copy would not take over what is running",
        _ => return None,
    })
}

impl Review {
    /// The dry run finds this too, so a user who may not read namespaces loses only the wording.
    async fn namespace(&mut self, session: &Session, held: &Sighting) {
        let Some(home) = held.key.home() else { return };
        let found = session.cluster.fetch(&Spotter::of(Resource::namespaces()), &home).await;
        if found.ok().flatten().is_some_and(|it| it.record.is_terminating()) {
            self.harms.push("its namespace is being deleted, and nothing can be created there".to_owned());
        }
    }

    async fn owners(&mut self, session: &Session, catalog: &Catalog, held: &Sighting) {
        for owner in &held.owners {
            let name = printable(format!("its owner {} {}", owner.kind, owner.name));
            let Presence::Served(served) =
                catalog.find(Kind::versioned(&owner.api_version, &owner.kind).0, None)
            else {
                self.unknowns.push(format!("{name} is of a kind that is not served"));
                continue;
            };
            let namespace = if served.resource.namespaced { held.key.namespace.as_str() } else { "" };
            let key = Key::new(served.resource.kind, namespace, &owner.name);
            match session.cluster.fetch(&Spotter::of(served.resource), &key).await {
                Ok(Some(it)) if *it.record.uid == *owner.uid && !it.record.is_terminating() => {}
                Ok(_) => self.harms.push(format!(
                    "{name} is gone or going, so the garbage collector would delete the copy; \
                     remove the ownerReference first"
                )),
                Err(error) => self.unknowns.push(format!("{name} could not be read: {error}")),
            }
        }
    }

    /// The API server deletes a Service's Endpoints with it, although it does not own them. And when a Service
    /// comes back at once, a race in Kubernetes' controller can leave it without EndpointSlices for good.
    async fn endpoints(&mut self, session: &Session, service: &Key) {
        let resource = Resource::new(Kind::new("", "Endpoints"), "v1", "endpoints", true);
        let key = Key::new(resource.kind, &service.namespace, &service.name);
        match session.cluster.fetch(&Spotter::of(resource), &key).await {
            Ok(None) => {}
            Ok(Some(_)) => self.harms.push(
                "its endpoints would go with it, and might not come back; save it, `release` it, and create it \
                 again once they have gone".to_owned(),
            ),
            Err(error) => self.unknowns.push(format!("its endpoints could not be read: {error}")),
        }
    }

    async fn dependents(&mut self, session: &Session, catalog: &Catalog, held: &Sighting) {
        let is_dependent = |it: &Sighting| it.owners.iter().any(|owner| *owner.uid == *held.record.uid);
        let scan = Scan::everything(&session.cluster, catalog, &Span::around(&held.key), is_dependent).await;
        self.harms.extend(scan.found.first().map(|first| {
            let (all, first) = (count(scan.found.len(), "object"), &first.key);
            format!("the garbage collector would delete what it owns: {all}, such as {first}")
        }));
        self.unknowns.extend(scan.unread);
    }

    async fn references(&mut self, session: &Session, held: &Sighting) -> anyhow::Result<()> {
        let mut view = View::open(&session.cluster, &Home::default()).await?;
        let key = &held.key;
        // Nothing would ever take a finalizer off a kind that no policy guards.
        if !view.index.is_guarded(key.kind) {
            self.marks = Marks::NONE;
        }
        view.read_object(held.resource, key).await?;
        let mut named = view.read_named_by(std::slice::from_ref(key)).await;
        named.retain(|target| view.index.target(target).is_some_and(Record::is_held));
        view.read_upstream(named.iter().chain([key]).cloned().collect()).await;

        let pinned = view.referrers(key).into_iter().find(|holder| holder.edge.uid.is_some());
        self.harms.extend(pinned.map(|it| format!("{} names it by uid, and would not know a copy", it.key)));
        for target in &named {
            let (own, others): (Vec<_>, Vec<_>) =
                view.referrers(target).into_iter().partition(|it| it.key == key);
            if !own.is_empty() && others.iter().all(|other| other.record.is_terminating()) {
                let (name, first) = (target, session.refguard_on("undelete", target));
                self.harms
                    .push(format!("it holds {name}, which would go while it is absent; first run `{first}`"));
            }
        }
        self.unknowns.extend(view.unread());
        Ok(())
    }
}
