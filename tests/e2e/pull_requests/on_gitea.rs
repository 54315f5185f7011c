//! What only Gitea does.

mod needs_gitea {
    use serde_json::json;

    use crate::support::forge::{COLLEAGUE, STRANGER, USER};
    use crate::support::gitea::Gitea;
    use crate::support::*;

    #[test]
    #[ignore = "needs Gitea: run scripts/test.sh"]
    fn a_member_of_a_team_that_only_reads_starts_no_session() {
        let gitea = Gitea::start();
        for (access, members) in [("read", vec![STRANGER]), ("write", vec![USER, COLLEAGUE])] {
            let units = ["repo.code", "repo.pulls", "repo.issues"];
            let keys = json!({ "name": access, "permission": access, "includes_all_repositories": true, "units": units });
            let id = &gitea.call(COLLEAGUE, "POST", "/orgs/acme/teams", keys)["id"];
            for member in members {
                gitea.call(
                    COLLEAGUE,
                    "PUT",
                    &format!("/teams/{id}/members/{member}"),
                    json!({}),
                );
            }
        }
        let team = gitea.team();
        team.propose("t", "echo one >>lines");
        team.forge.comment(1, STRANGER, "From a reader.");
        team.forge.comment(1, COLLEAGUE, "From a writer.");
        assert_eq!(team.night(), 1);
        assert_has(&team.last_prompt(), "From a writer.");
        assert_lacks(&team.last_prompt(), "From a reader.");
        assert_lacks(
            &format!("{:?}", team.world.calls()[1].env),
            &team.world.env["GITEA_TOKEN"],
        );
    }
}
