//! `AI_LIVE_API` and `AI_JUDGE_API`, for the runner's own requests.

use serde_json::json;

use crate::support::api::{APIS, Api};
use crate::support::provider::{self, ANSWER, Says};
use crate::support::{Project, Stub, has, row};

#[test]
fn the_built_in_agent_and_the_judge_each_speak_their_endpoints_api() {
    for (api, judge_api) in APIS.into_iter().zip(APIS.into_iter().rev()) {
        let (project, stub) = (Project::bare(), provider::speaking(&[api]));
        let judge = Stub::new(|it| it.answer(Says::Text(r#"{"reason": "It is.", "pass": true}"#)));
        let judges = format!(
            "AI_JUDGE_BASE_URL={}\nAI_JUDGE_MODEL_NAME=j\nAI_JUDGE_API={}\n",
            judge.url,
            judge_api.name()
        );
        project.live_in(api, &stub).file(".env", project.read(".env") + &judges);
        let checks =
            [has("tool_called", "save"), has("output_equals", ANSWER), has("rubric", "It saves.")];
        let case = json!({"agent": "builtin", "objective": "Save.", "mocks": {"tools": {"save": {"response": "it is saved"}}}, "assertions": checks});
        project.group("human-live/a", json!({}), [row("passed", "", case)]).check_table("");
        // Once for the run, and once for its rescore.
        assert_eq!(
            Vec::from_iter(judge.requests().iter().map(|it| it.api())),
            [Some(judge_api); 2]
        );
    }
}

#[test]
fn without_the_setting_a_404_and_doctor_both_suggest_it() {
    let (project, stub) = (Project::bare(), provider::speaking(&[Api::Anthropic]));
    project.live(&stub).case("human-live/a", "agent = 'builtin'\nobjective = 'Hi.'\nmocks.tools.save.response = 'it is saved'\nassertions = [{ type = 'responds' }]");
    let run = project.run("").says("AI_LIVE_API");
    assert_ne!(run.code, Some(0));
    let doctor = project.run("doctor").exits(96);
    assert!((doctor.stdout + &doctor.stderr).contains("set AI_LIVE_API=anthropic"));
    project.live_in(Api::Anthropic, &stub).run("").exits(0);
    project.edit(".env", "=anthropic", "=antropic").run("").exits(96).says("anthropic");
}
