//! Landlock's rules.

use std::io;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, LandlockStatus, NetPort, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::sys::sandbox::{Network, Rules, Support, Unenforceable};

/// Before this, any file could be truncated.
const OLDEST: ABI = ABI::V3;
/// Each with the first version that stops it.
const STOPPED_SINCE: [(ABI, &str); 3] = [
    (ABI::V6, "signals to other processes"),
    (ABI::V9, "connections to Unix sockets, such as Docker's"),
    (ABI::V10, "UDP, where there is no namespace"),
];

/// The crate tells the kernel's version only to a thread that it has restricted.
fn status() -> LandlockStatus {
    static STATUS: std::sync::LazyLock<LandlockStatus> = std::sync::LazyLock::new(|| {
        let trial =
            || Ruleset::default().handle_access(AccessFs::Execute)?.create()?.restrict_self();
        let status = std::thread::spawn(trial).join().ok().and_then(Result::ok);
        status.map_or(LandlockStatus::NotImplemented, |it| it.landlock)
    });
    *STATUS
}

pub fn abi() -> ABI {
    match status() {
        LandlockStatus::Available { effective_abi, .. } => effective_abi,
        _ => ABI::Unsupported,
    }
}

/// A trial, since some systems only pretend to be Linux.
fn stops_a_read() -> bool {
    let read_after_all = || {
        enforce(&Rules { network: Network::Open, ..Rules::default() })?;
        Ok(std::fs::read_dir("/").is_ok())
    };
    crate::sys::thread::on_its_own(read_after_all).is_ok_and(|was_read| !was_read)
}

pub fn support() -> Support {
    let files = match status() {
        LandlockStatus::Available { .. } if abi() >= OLDEST && !stops_a_read() => {
            Err("this system accepts Landlock's rules, and does not keep them")
        }
        LandlockStatus::Available { .. } if abi() >= OLDEST => {
            Ok(format!("Landlock ABI {}", abi()))
        }
        LandlockStatus::Available { .. } => Err(
            "this kernel's Landlock cannot keep a file from being emptied, as that of Linux 6.2 can",
        ),
        LandlockStatus::NotEnabled => Err(
            "Landlock is switched off in this kernel; `lsm=landlock,…` on its command line switches it on",
        ),
        LandlockStatus::NotImplemented => {
            Err("this kernel has no Landlock, or a container forbids it")
        }
    };
    let gaps = STOPPED_SINCE
        .into_iter()
        .filter(|(since, _)| abi() < *since)
        .map(|(_, what)| what)
        .collect();
    Support { files: files.map_err(Unenforceable::Files), has_port_rules: abi() >= ABI::V4, gaps }
}

/// Restricts the calling thread for good.
pub fn enforce(rules: &Rules) -> io::Result<()> {
    enforce_at(rules, abi())
}

pub fn enforce_at(rules: &Rules, abi: ABI) -> io::Result<()> {
    restrict(rules, abi)
        .map_err(|cause| io::Error::other(format!("the sandbox cannot be enforced: {cause}")))?;
    drop_privileges()
}

/// With all its capabilities, root could read the runner's variables, and so its keys, or leave the namespace.
/// Landlock has set `no_new_privs`, so no program gets them back.
fn drop_privileges() -> io::Result<()> {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::NET_BIND_SERVICE
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID;
    let mut sets = capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= kept;
    }
    Ok(set_capabilities(None, sets)?)
}

fn restrict(rules: &Rules, abi: ABI) -> Result<(), RulesetError> {
    // By default the crate would quietly enforce less than it is asked to.
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let has_port_rules = rules.network == Network::Ports;
    if has_port_rules {
        ruleset = ruleset
            .handle_access(AccessNet::from_all(abi) & !(AccessNet::BindTcp | AccessNet::BindUdp))?;
    }
    let ports = rules
        .ports
        .iter()
        .filter(|_| has_port_rules)
        .map(|port| Ok::<_, RulesetError>(NetPort::new(*port, AccessNet::ConnectTcp)));
    // A device of the subject's own making would lead past all other rules.
    let write = AccessFs::from_write(abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    ruleset
        .create()?
        .add_rules(path_beneath_rules(&rules.read, AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(&rules.list, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&rules.write, write))?
        .add_rules(ports)?
        .restrict_self()
        .map(drop)
}
