//! Deleting the CRD of a target kind. Discovery then stops listing `patch` for it, though patches still work.

use crate::support::*;

#[test]
fn a_held_target_is_still_released_while_its_crd_is_being_deleted() {
    let world = World::start();
    let operator = world.operator(&[]);
    let pair = Pair::new(&world, "Doomed");
    let (thing, user) = pair.held_by_user("it");
    world.delete(&pair.things.crd_key());
    wait("discovery has dropped the verb", || {
        let group = world.api.request("GET", &format!("/apis/{}", pair.things.0), None)?;
        let things = items(&group["resources"]).iter().find(|it| it["kind"] == pair.things.1);
        ensure!(!strings(&things.context("it is gone")?["verbs"]).any(|verb| verb == "patch"));
        Ok(())
    });
    drop(operator);
    let _operator = world.operator(&[]);
    world.barrier();
    world.assert_held(&thing);

    world.delete(&user);
    world.gone(&thing);
}
