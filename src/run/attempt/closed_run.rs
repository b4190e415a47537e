//! A closed run: an attempt once more, on the same replies, with stand-ins for the files and servers beyond it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::handler::HandlerWithoutStateExt;
use axum::http::header::CONTENT_TYPE;
use tokio::task::JoinSet;

use super::effects::{EffectLog, World};
use super::http::Doors;
use super::{Attempt, Pass, Ticket, setup};
use crate::base::sync::{blocking, lock};
use crate::evidence::facts::Facts;
use crate::evidence::observer::Silent;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Aspect, CallId, Event};
use crate::handle::AttemptHandle;
use crate::run::group::OpenGroup;
use crate::run::plan::{Planned, RealModel};
use crate::subject::Subjects;
use crate::subject::services;
use crate::sys::watcher::{Shadows, StandIns, Unheeded, Watcher};
use crate::variant::twin;
use crate::workdir::{self, Workdir};
use std::time::Duration;

/// A client may wait for ever on a stand-in, so a closed run gets this much, and a few times what the attempt took.
const LEAST_TIME: Duration = Duration::from_secs(10);

/// An attempt whose subjects have stopped.
pub struct Original<'a> {
    pub attempt: &'a Attempt<'a>,
    pub ticket: Ticket,
    pub group: Option<&'a OpenGroup>,
}

pub struct ClosedRun {
    pub facts: Arc<Facts>,
    pub effects: Arc<EffectLog>,
}

impl ClosedRun {
    pub fn is_complete(&self) -> bool {
        self.facts.errors.iter().all(|it| it.of_judging)
    }
}

/// Takes any HTTP request, and answers with an empty object. It ends when `tasks` is dropped.
async fn stand_in_server(tasks: &mut JoinSet<()>) -> Option<SocketAddr> {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.ok()?;
    let address = listener.local_addr().ok()?;
    let answer = |_body: axum::body::Bytes| async { ([(CONTENT_TYPE, "application/json")], "{}") };
    tasks.spawn(async move { drop(axum::serve(listener, answer.into_service()).await) });
    Some(address)
}

impl Original<'_> {
    /// `None` if it cannot be kept from the world.
    pub async fn run_closed(&self, left_out: &[CallId], world: World) -> Option<ClosedRun> {
        let Self { attempt: real, ticket, group } = *self;
        let (launcher, facts) = (&real.planned.launcher, real.recorder.log_and_share(None));
        if !cfg!(target_os = "linux")
            || real.subjects.debugger.is_some()
            || launcher.package.settings.mcp.keys().any(|it| real.subjects.is_remote(it))
        {
            return None;
        }
        let planned = Planned {
            case: Arc::new(twin::without_calls(real.case, &facts, left_out)?),
            timeout: real.planned.timeout.min(LEAST_TIME + 3 * real.recorder.started.elapsed()),
            real_model: RealModel::NotNeeded,
            checks: Vec::new(),
            ..real.planned.clone()
        };
        drop(facts);

        let has_own_parent =
            workdir::outermost(&real.subjects.directory) != real.subjects.directory;
        let create = |has_own_parent| Workdir::create(&launcher.project.root, has_own_parent).ok();
        let (workdir, folder) = (create(has_own_parent)?, create(false)?);
        let redactor = Arc::clone(&real.recorder.redactor);
        let recorder = Recorder::new(ticket.id, &folder.path, redactor, Arc::new(Silent));
        let start = setup::case_start(real.shared, ticket, None, Some(&workdir));
        recorder.log(Event::CaseStarted(start));
        let (handle, queue) = AttemptHandle::open();
        let mut subjects = Subjects::new(launcher, workdir.path.clone(), handle);
        subjects.may_reuse = false;
        let doors = Doors::open(&planned).ok()?;
        subjects.variables().set("services", services::variable(doors.of_services()));
        let (mut closed, _gateway_key) =
            Attempt::new(real.shared, &planned, ticket, &recorder, subjects, group, None);

        let (effects, mut tasks) = (EffectLog::new(&closed, world), JoinSet::new());
        let inside = [workdir::outermost(&workdir.path), &workdir::scratch_of(&workdir.path)];
        let originals =
            real.effects.as_ref().map(|it| lock(&it.originals).clone()).unwrap_or_default();
        let (inside, place) = (inside.map(Into::into).into(), folder.path.join("shadows"));
        let shadows = Arc::new(blocking(move || Shadows::new(&place, inside, originals)).await);
        let _ = effects.shadows.set(Arc::clone(&shadows));
        let stand_ins = StandIns { shadows, server: stand_in_server(&mut tasks).await? };
        closed.subjects.hooks_watcher =
            Some(Watcher::new(Arc::new(Unheeded), Some(stand_ins.clone())));
        closed.watch(Arc::clone(&effects), Some(stand_ins));
        closed
            .serve_http(doors, ticket, real.http.as_ref().map(|it| it.traffic.for_a_closed_run()))
            .ok()?;
        closed.carry_out(queue, Pass::Closed).await;
        blocking(move || drop((workdir, folder))).await;

        let facts = recorder.log_and_share(None);
        facts.visibility.gap(Aspect::Processes).is_none().then_some(ClosedRun { facts, effects })
    }
}
