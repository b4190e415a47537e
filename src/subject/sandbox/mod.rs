//! What the subjects of one attempt may read, write and connect to, and the home that they get.

mod allowed;
mod readable;
mod toolchain;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{env, fs, io};

pub use self::allowed::Allowed;
use self::readable::Readable;
use super::PackageLauncher;
use crate::base::sync::lock;
use crate::evidence::{AttemptError, SandboxInForce};
use crate::project::sandbox::{Host, SandboxPath, SandboxSetting};
use crate::project::settings::McpTransport;
use crate::source::Problem;
use crate::sys::process::Launch;
use crate::sys::sandbox::{self, Confinement, Namespace, Network, Rules};
use crate::workdir;
use std::sync::atomic::{AtomicBool, Ordering};

/// Tells hooks, which stay outside, where the subjects' home is.
pub const HOME_VAR: &str = "AGENT_TEST_HOME";
const XDG_FOLDERS: [(&str, &str); 4] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".data"),
    ("XDG_STATE_HOME", ".state"),
];
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/ptmx", "/dev/pts"];

/// A `sandbox` setting that this machine can enforce.
#[derive(Clone, Debug, PartialEq)]
pub struct SandboxPlan {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    /// Those of both that the setting names with `~`, each with its part below that.
    in_home: Vec<(PathBuf, PathBuf)>,
    network: Network,
    pub hosts: Vec<Host>,
    has_hosted_server: bool,
}

impl SandboxPlan {
    /// `None` if the sandbox is off. `of_case` goes over the package's setting.
    pub fn new(
        launcher: &PackageLauncher,
        of_case: &SandboxSetting,
    ) -> Result<Option<Self>, Problem> {
        let settings = &launcher.package.settings;
        let Some(setting) = settings.sandbox.under(of_case).in_force(launcher.project.sandbox_flag)
        else {
            return Ok(None);
        };
        let is_asked_for = launcher.project.sandbox_flag.or(setting.is_on).is_some();
        let network = match network_under(launcher, &setting) {
            Ok(network) => network,
            Err(problem) if is_asked_for => return Err(problem),
            Err(_) => return Ok(None),
        };
        let resolve = |paths: &[SandboxPath]| {
            paths.iter().map(|path| resolve(launcher, path)).collect::<Result<Vec<_>, _>>()
        };
        let in_home =
            setting.read.iter().chain(&setting.write).filter(|it| it.template.starts_with("~/"));
        let in_home = in_home.filter_map(|it| {
            let real = self::resolve(launcher, it).ok()?;
            let below = real.strip_prefix(env::home_dir()?).ok()?.to_owned();
            below.iter().all(|it| it != "..").then_some((real, below))
        });
        Ok(Some(Self {
            in_home: in_home.collect(),
            network,
            hosts: setting.hosts.clone(),
            has_hosted_server: has_hosted_server(launcher),
            read: resolve(&setting.read)?,
            write: resolve(&setting.write)?,
        }))
    }

    /// Why the sandbox, which nothing has switched off, cannot be enforced.
    pub fn obstacle(launcher: &PackageLauncher, of_case: &SandboxSetting) -> Option<Problem> {
        let setting = launcher
            .package
            .settings
            .sandbox
            .under(of_case)
            .in_force(launcher.project.sandbox_flag)?;
        network_under(launcher, &setting).err()
    }

    pub fn is_open(&self) -> bool {
        self.network == Network::Open
    }

    pub fn reaches_out(&self) -> bool {
        self.is_open() || !self.hosts.is_empty()
    }

    /// Where this machine can close the network, only the hosts that `stay` can be reached.
    #[must_use]
    pub fn without_network(mut self, stay: impl Fn(&Host) -> bool) -> Self {
        if let Ok(closed) = sandbox::network_for(false, false) {
            self.network = closed;
            self.hosts.retain(stay);
        }
        self
    }

    pub fn lists_hosts(&self) -> bool {
        self.network == Network::Listed
    }

    pub fn in_force(&self) -> SandboxInForce {
        let shown =
            |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
        let hosted = (self.has_hosted_server && self.network == Network::Namespace)
            .then_some("what gets past port rules, for a server on HTTP");
        SandboxInForce {
            enforced_by: sandbox::support().files.clone().unwrap_or_default(),
            network: self.network,
            hosts: self.hosts.iter().map(Host::to_string).collect(),
            read: shown(&self.read),
            write: shown(&self.write),
            gaps: sandbox::support()
                .gaps
                .iter()
                .copied()
                .chain(hosted)
                .map(str::to_owned)
                .collect(),
        }
    }
}

fn has_hosted_server(launcher: &PackageLauncher) -> bool {
    let mut servers = launcher.package.settings.mcp.values();
    servers.any(|it| matches!(it.transport, McpTransport::Http { program: Some(_), .. }))
        || launcher.package.settings.web_agents().next().is_some()
}

fn network_under(launcher: &PackageLauncher, setting: &SandboxSetting) -> Result<Network, Problem> {
    let lists_hosts =
        !setting.has_network() && setting.hosts.iter().any(|it| it.local_port().is_none());
    if lists_hosts && !cfg!(target_os = "linux") {
        return Err(Problem::new(
            "only on Linux can the sandbox's `network` list other hosts than ports of localhost",
        )
        .help("set it to true"));
    }
    let network_for = |is_reached| {
        sandbox::network_for(setting.has_network() || lists_hosts, is_reached).map_err(|cause| {
            Problem::new(format!("the sandbox cannot be enforced: {cause}")).help(cause.way_out())
        })
    };
    if has_hosted_server(launcher) {
        network_for(true)?;
    }
    network_for(false).map(|it| if lists_hosts { Network::Listed } else { it })
}

fn resolve(
    launcher: &PackageLauncher,
    SandboxPath { template, place }: &SandboxPath,
) -> Result<PathBuf, Problem> {
    let text = launcher.variables().text(template).map_err(|cause| Problem::at(place, cause))?;
    if text.trim().is_empty() {
        return Err(Problem::at(place, "this path is empty once its variables are expanded"));
    } else if text.contains(['*', '?']) && !launcher.package.root.join(&text).exists() {
        return Err(Problem::at(place, "a path of the sandbox has no wildcards")
            .help("name the folder, which includes all below it"));
    }
    Ok(match (Path::new(&text).strip_prefix("~"), env::home_dir()) {
        (Ok(below), Some(home)) => home.join(below),
        _ => launcher.package.root.join(text),
    })
}

pub struct Sandbox {
    pub plan: SandboxPlan,
    workdir: PathBuf,
    /// Further folders of the attempt's own, such as its group's.
    pub own_folders: Vec<PathBuf>,
    pub allowed: Arc<Allowed>,
    namespace: Arc<Namespace>,
    has_ports_of_hooks: AtomicBool,
    has_folders: Mutex<bool>,
}

impl Sandbox {
    pub fn new(plan: &SandboxPlan, workdir: &Path) -> Self {
        let allowed = Allowed::new(plan.network);
        allowed.open_ports(plan.hosts.iter().filter_map(Host::local_port));
        Self {
            plan: plan.clone(),
            workdir: workdir.to_owned(),
            own_folders: Vec::new(),
            allowed: Arc::new(allowed),
            namespace: Arc::default(),
            has_ports_of_hooks: false.into(),
            has_folders: false.into(),
        }
    }

    pub fn open_ports_of_hooks(&self, ports: &[u16]) {
        self.allowed.open_ports(ports.iter().copied());
        self.has_ports_of_hooks.store(!ports.is_empty(), Ordering::Relaxed);
    }

    pub fn has_ports_of_hooks(&self) -> bool {
        self.has_ports_of_hooks.load(Ordering::Relaxed)
    }

    pub fn home(&self) -> PathBuf {
        workdir::scratch_of(&self.workdir).join(".home")
    }

    fn temp_dir(&self) -> PathBuf {
        workdir::scratch_of(&self.workdir).join(".tmp")
    }

    /// Only for the first program that starts, since many an attempt has none.
    pub fn make_folders(&self) -> io::Result<()> {
        let mut has_folders = lock(&self.has_folders);
        if std::mem::replace(&mut has_folders, true) {
            return Ok(());
        }
        workdir::restore(&workdir::scratch_of(&self.workdir))?;
        let xdg = XDG_FOLDERS.map(|(_, name)| self.home().join(name));
        [self.home(), self.temp_dir()]
            .iter()
            .chain(&xdg)
            .try_for_each(|folder| workdir::create_private(folder))?;
        self.link_what_is_granted_in_the_real_home()
    }

    /// So that a subject finds it below `~`.
    fn link_what_is_granted_in_the_real_home(&self) -> io::Result<()> {
        let mut granted: Vec<_> =
            self.plan.in_home.iter().filter(|(real, _)| real.exists()).collect();
        // One that is below another is then there already.
        granted.sort();
        for (real, below) in granted {
            let link = self.home().join(below);
            if let Some(folder) = link.parent().filter(|_| !link.exists()) {
                fs::create_dir_all(folder)?;
                std::os::unix::fs::symlink(real, link)?;
            }
        }
        Ok(())
    }

    /// The paths of the setting's `read` that are not there, and so give nothing.
    pub fn missing_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.plan.read.iter().filter(|path| !path.exists())
    }

    /// `is_reached` is for a server that the runner connects to.
    pub fn confine(
        &self,
        launcher: &PackageLauncher,
        launch: &mut Launch,
        is_reached: bool,
    ) -> Result<(), AttemptError> {
        self.make_folders()?;
        let network = if is_reached && !self.plan.lists_hosts() {
            sandbox::network_for(self.plan.network == Network::Open, true)?
        } else {
            self.plan.network
        };
        let missing = |path: &Path, cause| {
            AttemptError::runtime(format!(
                "the sandbox's `write` names {}: {cause}",
                path.display()
            ))
        };
        let granted = self
            .plan
            .write
            .iter()
            .map(|path| path.canonicalize().map_err(|cause| missing(path, cause)));
        let granted: Vec<_> = granted.collect::<Result<_, _>>()?;
        // The subject may have put a link in the place of a folder of its own.
        let own =
            [workdir::outermost(&self.workdir).to_owned(), workdir::scratch_of(&self.workdir)];
        let own = own
            .into_iter()
            .chain(self.own_folders.clone())
            .filter(|it| fs::symlink_metadata(it).is_ok_and(|it| it.is_dir()));
        let own: Vec<_> = own.chain(DEVICES.map(PathBuf::from)).collect();
        let mut readable = Readable::new(&launcher.project);
        readable.add_resolved(toolchain::shared());
        readable.add(toolchain::of_launch(launch).iter().chain([&launcher.project.root]));
        readable.grant(self.plan.read.iter().chain(&granted));
        let (read, list) = readable.finish();
        let rules = Rules {
            read: [read, own.clone()].concat(),
            list,
            write: [own, granted].concat(),
            network,
            ports: self.allowed.ports(),
        };
        self.allowed.add(&rules);
        launch.confinement = Some(Confinement { rules, namespace: Arc::clone(&self.namespace) });
        launch.withheld.extend_from_slice(&launcher.project.env.withheld_from_agents);
        // First, so that a setting or the case can still say otherwise.
        launch.env.splice(..0, self.variables());
        Ok(())
    }

    fn variables(&self) -> Vec<(String, OsString)> {
        let (home, temp_dir) = (self.home(), self.temp_dir());
        let xdg = XDG_FOLDERS.map(|(name, folder)| (name, home.join(folder)));
        let temporary =
            ["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"].map(|name| (name, temp_dir.clone()));
        // zsh goes by `TMPPREFIX` alone.
        let all = [("HOME", home), ("TMPPREFIX", temp_dir.join("zsh"))]
            .into_iter()
            .chain(xdg)
            .chain(temporary)
            .chain(toolchain::homes().iter().cloned());
        all.map(|(name, path)| (name.to_owned(), path.into())).collect()
    }
}
