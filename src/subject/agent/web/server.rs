//! The process of an agent that is a web service, which may serve one attempt after another.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::WebAgent;
use crate::base::sync::lock;
use crate::evidence::{Aspect, AttemptError};
use crate::model::gateway::server::{APPROVAL_URL_VAR, GatewayKey};
use crate::source::variables::Variables;
use crate::subject::agent::TurnContext;
use crate::subject::hosted::Hosted;
use crate::subject::{Lifetime, Subjects};
use crate::sys::process::Launch;

pub struct Server {
    pub hosted: Hosted,
    /// Only if it is reused.
    lasting: Option<Lasting>,
    /// Leads its own key to the attempt that it serves.
    admission: Option<GatewayKey>,
}

/// What an attempt must share with a server that another has started.
#[derive(PartialEq)]
struct Fit {
    agent: String,
    gateway: String,
    is_confined: bool,
    is_watched: bool,
}

struct Lasting {
    fit: Fit,
    key: String,
}

/// The reused servers that no attempt holds.
#[derive(Default)]
pub struct IdleAgents(Mutex<Vec<Server>>);

impl IdleAgents {
    fn take(&self, fit: &Fit) -> Option<Server> {
        let mut idle = lock(&self.0);
        idle.retain(|it| !it.hosted.process.has_exited());
        let index =
            idle.iter().position(|it| it.lasting.as_ref().is_some_and(|it| it.fit == *fit))?;
        Some(idle.remove(index))
    }

    pub async fn stop(&self) {
        let idle = std::mem::take(&mut *lock(&self.0));
        futures_util::future::join_all(
            idle.iter().map(|it| it.hosted.process.stop(Duration::ZERO)),
        )
        .await;
    }
}

impl Server {
    pub async fn take_or_start(
        agent: &WebAgent,
        context: &TurnContext<'_>,
    ) -> Result<Self, AttemptError> {
        let (subjects, label) = (context.subjects, format!("the agent `{}`", agent.name));
        let (launcher, url) = (&subjects.launcher, &agent.settings.url);
        let Some(door) =
            subjects.gateway_door.as_ref().filter(|_| agent.settings.reuse && subjects.can_reuse())
        else {
            let mut variables = subjects.variables().clone();
            let launch =
                |variables| subjects.launch_subject(label.clone(), &agent.program, variables, true);
            let hosted = Hosted::start(launcher, &label, url, &mut variables, launch).await?;
            subjects.adopt_shared(&hosted.process, Lifetime::Subject);
            return Ok(Self { hosted, lasting: None, admission: None });
        };
        let because = format!("{label} has `reuse = true`, and so runs in the package");
        context.session.setup.recorder.not_seen(&[Aspect::Files], because);
        let fit = Fit {
            agent: agent.name.clone(),
            gateway: door.origin(),
            is_confined: subjects.sandbox.is_some(),
            is_watched: subjects.watcher.is_some(),
        };
        if let Some(mut server) = launcher.idle_agents.take(&fit) {
            subjects.take_over(server.hosted.process.watcher.as_deref());
            server.admission = server
                .lasting
                .as_ref()
                .map(|it| door.admit_as(it.key.clone(), context.session, &subjects.handle));
            return Ok(server);
        }
        let admission = door.admit(context.session, &subjects.handle);
        let launch = |mut variables: Variables| -> Result<Launch, AttemptError> {
            for (name, value) in admission.variables(&context.session.setup.model) {
                variables.set_env(name, &value);
            }
            variables.set_env(APPROVAL_URL_VAR, &admission.approval_url);
            crate::subject::providers::name_the_gateway(
                &mut variables,
                &agent.program,
                &launcher.project.env,
                &admission.origin,
                &admission.key,
            );
            let launch = launcher.launch(
                label.clone(),
                &agent.program,
                variables,
                &launcher.package.root,
            )?;
            let mut launch = subjects.confined_for_reuse(
                Launch { withheld: subjects.withheld.clone(), ..launch },
                true,
            )?;
            if let Some(confinement) = &mut launch.confinement {
                confinement.rules.ports.push(door.address.port());
            }
            if let Some(watcher) = &launch.watcher {
                watcher.add_own_port(door.address.port());
            }
            Ok(launch)
        };
        let hosted =
            Hosted::start(launcher, &label, url, &mut launcher.variables(), launch).await?;
        Ok(Self {
            hosted,
            lasting: Some(Lasting { fit, key: admission.key.clone() }),
            admission: Some(admission),
        })
    }

    /// A server does not end by itself, so it is not waited for.
    pub async fn leave(mut self, subjects: &Subjects, is_reusable: bool) {
        let process = Arc::clone(&self.hosted.process);
        self.admission = None;
        if self.lasting.is_none() || !is_reusable {
            process.stop(Duration::ZERO).await;
            return subjects.keep_output(process.take_output());
        }
        subjects.keep_output(process.take_output());
        if let Some(watcher) = &process.watcher {
            watcher.report_to(None);
        }
        lock(&subjects.launcher.idle_agents.0).push(self);
    }
}
