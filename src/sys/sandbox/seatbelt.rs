//! Confinement on macOS, by `sandbox-exec`.

#![cfg_attr(target_os = "linux", allow(dead_code, reason = "only its profile is tested here"))]

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use super::{Confinement, Network, Rules, Support, Unenforceable};
use crate::sys::process::{Invocation, Started};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// macOS has none.
#[derive(Default)]
pub struct Namespace;

pub fn try_namespace() -> bool {
    false
}

pub fn launch_inside() -> ExitCode {
    ExitCode::FAILURE
}

pub fn support() -> Support {
    let lists_a_folder = |read: &[&str]| {
        let rules = Rules { read: read.iter().map(Into::into).collect(), ..Rules::default() };
        let trial = std::process::Command::new(PROGRAM)
            .args(arguments(&rules))
            .args(["/bin/ls", "/Users"])
            .output();
        trial.map(|it| it.status.success())
    };
    let trials = lists_a_folder(&["/"])
        .and_then(|allowed| Ok((allowed, lists_a_folder(&["/bin", "/usr", "/System", "/dev"])?)));
    let files = match trials {
        Ok((true, false)) => Ok("sandbox-exec".to_owned()),
        Ok((true, true)) => {
            Err(Unenforceable::Files("sandbox-exec does not keep its profile here"))
        }
        Ok(_) => {
            Err(Unenforceable::Files("sandbox-exec fails here, as it does inside another sandbox"))
        }
        Err(_) => Err(Unenforceable::Files("this system has neither Landlock nor sandbox-exec")),
    };
    Support { files, has_port_rules: true, gaps: vec!["requests to the system's services"] }
}

pub fn spawn(invocation: &Invocation, confinement: &Confinement) -> io::Result<Started> {
    // The system takes these from a protected program such as `sandbox-exec`, so `env` puts them back.
    let purged = invocation.env.iter().filter(|(name, _)| name.starts_with("DYLD_"));
    let purged: Vec<_> = purged
        .map(|(name, value)| OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_os_str()]))
        .collect();
    let restorer = if purged.is_empty() { None } else { Some("/usr/bin/env".into()) };
    let own = restorer
        .into_iter()
        .chain(purged)
        .chain([invocation.program.clone().into()])
        .chain(invocation.args.iter().map(OsString::from));
    let args: Vec<_> = arguments(&confinement.rules).into_iter().chain(own).collect();
    invocation.spawn_as(Path::new(PROGRAM), &args, None)
}

/// The paths are parameters of the profile, so that none can be read as part of it. Its last rule that fits wins.
fn arguments(rules: &Rules) -> Vec<OsString> {
    let mut profile = "(version 1)(allow default)(deny file-read-data file-write*)(allow file-read-data (literal \"/\"))".to_owned();
    let mut args = Vec::new();
    let kinds = [
        ("file-read-data", "subpath", &rules.read),
        ("file-read-data", "literal", &rules.list),
        ("file-write*", "subpath", &rules.write),
    ];
    for (operation, extent, paths) in kinds {
        for path in paths {
            let name = format!("PATH{}", args.len() / 2);
            profile += &format!("(allow {operation} ({extent} (param \"{name}\")))");
            let mut definition = OsString::from(name + "=");
            definition.push(path);
            args.extend(["-D".into(), definition]);
        }
    }
    // Terminals, and what `<(…)` and `/dev/stderr` stand for.
    profile +=
        "(allow file-read-data file-write* (regex #\"^/dev/ttys[0-9]+$\") (subpath \"/dev/fd\"))";
    profile += "(deny signal)(allow signal (target same-sandbox))";
    if rules.network != Network::Open {
        profile += "(deny network-outbound)";
        profile.extend(
            rules
                .ports
                .iter()
                .map(|port| format!("(allow network-outbound (remote tcp \"localhost:{port}\"))")),
        );
    }
    args.extend(["-p".into(), profile.into()]);
    args
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_never_part_of_the_profile() {
        let rules = Rules {
            write: vec!["/a\")(allow default)".into()],
            ports: vec![7],
            ..Rules::default()
        };
        let args = arguments(&rules);
        assert_eq!(args[..3], ["-D", "PATH0=/a\")(allow default)", "-p"]);
        let profile = args[3].to_str().unwrap();
        assert!(
            profile.contains("(allow file-write* (subpath (param \"PATH0\")))")
                && !profile.contains("/a")
        );
        assert!(profile.ends_with(
            "(deny network-outbound)(allow network-outbound (remote tcp \"localhost:7\"))"
        ));
    }
}
