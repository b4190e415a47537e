//! The MCP servers with `reuse = true`, which serve one attempt after another.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use super::sandbox::{Sandbox, SandboxPlan};
use super::{PackageLauncher, mcp};
use crate::base::sync::lock;
use crate::project::sandbox::SandboxSetting;
use crate::workdir::{CreateError, Workdir};

#[derive(Default)]
pub struct Reuse {
    /// Those that no attempt holds.
    idle: Mutex<BTreeMap<String, Vec<Arc<mcp::Server>>>>,
    confined: OnceLock<Option<Confined>>,
}

/// A sandbox cannot be widened later, so this one allows a folder that holds all the work directories.
struct Confined {
    sandbox: Sandbox,
    folder: Workdir,
}

impl Drop for Confined {
    fn drop(&mut self) {
        // It stays if a failed attempt's work directory is kept in it.
        let _ = std::fs::remove_dir(&self.folder.path);
    }
}

impl PackageLauncher {
    fn confined(&self) -> Option<&Confined> {
        let make = || {
            let settings = &self.package.settings;
            (settings.mcp.values().any(|it| it.reuse) || settings.web_agents().any(|it| it.reuse))
                .then_some(())?;
            let plan = SandboxPlan::new(self, &SandboxSetting::default()).ok()??;
            // The watcher of an attempt is what enforces a list of hosts.
            let plan = Some(plan).filter(|it| !it.lists_hosts())?;
            let mut folder = Workdir::create(&self.project.root, false).ok()?;
            folder.is_kept = true;
            let sandbox = Sandbox::new(&plan, &folder.path);

            Some(Confined { sandbox, folder })
        };
        self.reuse.confined.get_or_init(make).as_ref()
    }

    pub fn reuse_folder(&self) -> Option<&Path> {
        Some(&self.reuse.confined.get()?.as_ref()?.folder.path)
    }

    /// That of the reused servers, if it allows an attempt in `workdir` what the attempt's own would.
    pub(super) fn reuse_sandbox(&self, own: &Sandbox, workdir: &Path) -> Option<&Sandbox> {
        let Confined { sandbox, folder } = self.reuse.confined.get()?.as_ref()?;
        let allows_the_same = own.plan == sandbox.plan
            && !own.has_ports_of_hooks()
            && workdir.starts_with(&folder.path);
        allows_the_same.then_some(sandbox)
    }

    /// For an attempt.
    pub fn new_workdir(
        &self,
        sandbox: Option<&SandboxPlan>,
        has_own_parent: bool,
    ) -> Result<Workdir, CreateError> {
        match sandbox.and_then(|_| self.confined()) {
            Some(confined) => confined.folder.create_within(has_own_parent),
            None => Workdir::create(&self.project.root, has_own_parent),
        }
    }

    pub(super) fn take_idle(
        &self,
        name: &str,
        fits: impl Fn(&mcp::Server) -> bool,
    ) -> Option<Arc<mcp::Server>> {
        let mut idle = lock(&self.reuse.idle);
        let servers = idle.get_mut(name)?;
        servers.retain(|it| it.is_usable());
        Some(servers.remove(servers.iter().rposition(|it| fits(it))?))
    }

    pub(super) fn put_idle(&self, name: String, server: Arc<mcp::Server>) {
        lock(&self.reuse.idle).entry(name).or_default().push(server);
    }

    pub async fn stop_idle_servers(&self) {
        self.idle_agents.stop().await;
        let idle = std::mem::take(&mut *lock(&self.reuse.idle));
        futures_util::future::join_all(idle.values().flatten().map(|server| server.stop(true)))
            .await;
    }
}
