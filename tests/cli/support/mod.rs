//! A throwaway package to run the binary in, and a stand-in for a model endpoint.

pub mod api;
pub mod bomb;
pub mod docx;
mod evidence;
pub mod page;
mod project;
pub mod provider;
pub mod puppet;
pub mod stub;
mod table;

pub use evidence::{Attempt, read_json};
pub use project::{
    Background, Project, Run, build_fixture, fixture_target_dir, http_client, repository, unruly,
    wait_until,
};
pub use stub::Stub;
pub use table::{has, not, on_file, row, with};

/// The keys of a capability case with one call and the given assertions.
pub fn call(tool: &str, args: &str, assertions: &str) -> String {
    format!("steps = [{{ call = \"{tool}\", args = {args}, assertions = [{assertions}] }}]\n")
}

pub const IS_OK: &str = r#"{ type = "result_code", value = "ok" }"#;

pub fn passing() -> String {
    call("echo", "{}", IS_OK)
}

pub fn failing() -> String {
    call("fail", "{}", IS_OK)
}

pub fn misbehaving(how: &str, script: &str) -> String {
    call("misbehave", &format!("{{ how = \"{how}\", script = '''{script}''' }}"), IS_OK)
}
