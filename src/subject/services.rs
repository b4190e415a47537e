//! The programs of named services.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::hosted::{PortClaim, until_it_listens};
use super::{Lifetime, PackageLauncher, Subjects};
use crate::evidence::AttemptError;
use crate::project::settings::Program;
use crate::sys::process::{Launch, Process};

pub struct Service {
    pub process: Arc<Process>,
    pub port: PortClaim,
}

/// Those with `reuse = true`, which all attempts share.
#[derive(Default)]
pub struct ReusedServices(Mutex<BTreeMap<String, Arc<Service>>>);

/// The value of the variable `services`.
pub fn variable<'a>(ports: impl Iterator<Item = (&'a String, u16)>) -> Value {
    ports
        .map(|(name, port)| {
            (name.clone(), json!({"url": format!("http://127.0.0.1:{port}"), "port": port}))
        })
        .collect()
}

impl Subjects {
    /// `None` if it has no program. Like a hook, a service is not confined, and lasts until after teardown.
    pub async fn start_service(&self, name: &str) -> Result<Option<Arc<Service>>, AttemptError> {
        let settings = &self.launcher.package.settings.services[name];
        let Some(program) = &settings.program else { return Ok(None) };
        let started = if settings.reuse {
            let mut all = self.launcher.services.0.lock().await;
            match all.get(name).filter(|it| !it.process.has_exited()) {
                Some(running) => Ok(Arc::clone(running)),
                None => self
                    .launch_service(name, program, true)
                    .await
                    .inspect(|it| drop(all.insert(name.to_owned(), Arc::clone(it)))),
            }
        } else {
            self.launch_service(name, program, false).await
        };
        started.map(Some).map_err(|error| error.at(&program.place))
    }

    async fn launch_service(
        &self,
        name: &str,
        program: &Program,
        is_reused: bool,
    ) -> Result<Arc<Service>, AttemptError> {
        let (launcher, port) = (&self.launcher, PortClaim::free()?);
        let (mut variables, directory) = match is_reused {
            true => (launcher.variables(), &launcher.package.root),
            false => (self.variables().clone(), &self.directory),
        };
        variables.set("port", port.0);
        variables.set_env("PORT", &port.0.to_string());
        let launch =
            launcher.launch(format!("the service `{name}`"), program, variables, directory)?;
        let process =
            launcher.spawner.start(Launch { watcher: self.hooks_watcher.clone(), ..launch })?;
        let process =
            if is_reused { Arc::new(process) } else { self.adopt(process, Lifetime::Service) };
        until_it_listens(&process, &("localhost".to_owned(), port.0)).await?;
        Ok(Arc::new(Service { process, port }))
    }
}

impl PackageLauncher {
    pub async fn stop_services(&self) {
        let all = std::mem::take(&mut *self.services.0.lock().await);
        futures_util::future::join_all(
            all.values().map(|it| it.process.stop(std::time::Duration::ZERO)),
        )
        .await;
    }
}
