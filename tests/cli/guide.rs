//! docs/guide.md, followed from top to bottom in a copy of its package.

use std::fs;

use serde_json::json;

use crate::support::page::Page;
use crate::support::{Project, Stub};

#[test]
fn the_guide_finds_and_fixes_each_bug_and_its_workflow_passes_with_no_key() {
    let stub = Stub::calling("read_note", json!({"path": "shopping.txt"}));
    let guide = Page::read("docs/guide.md").replacing("https://api.openai.com/v1", &stub.url);
    let project = Project::copy_of("guide");

    let expected_exit_codes: [(_, &[i32]); 7] = [
        ("The agent", &[]),
        ("Set up", &[0, 0]),
        ("Test a tool", &[0]),
        ("Test the agent on a scripted model", &[100, 0]),
        ("Test it on a real model", &[0, 0]),
        ("Look for the bugs that have no case", &[100, 0]),
        ("Run it in CI", &[]),
    ];
    for (heading, exit_codes) in expected_exit_codes {
        assert_eq!(guide.section(heading).follow(&project), exit_codes, "{heading}");
    }
    assert_eq!(guide.headings()[1 + expected_exit_codes.len()..], ["In another language"]);

    fs::remove_file(project.root.join(".env")).unwrap();
    let workflow = project.read(".github/workflows/agent-tests.yml");
    let steps: Vec<_> =
        workflow.lines().filter_map(|line| line.split_once("run: cargo agent-test")).collect();
    assert_eq!(steps.len(), 2);
    for (_, args) in steps {
        project.run(args).exits(0).never_shows("skipped");
    }
    assert_eq!(stub.requests().len(), 2, "only the run that records asks the model");
}
