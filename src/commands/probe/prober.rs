//! Calls one tool with generated arguments, and shrinks those that do harm.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::case::Template;
use super::{Defect, Finding, Probed, inputs};
use crate::base::text::{count, stable_hash, word};
use crate::case::catalog::ToolInfo;
use crate::case::{Scope, discover, written};
use crate::commands::{Context, Outcome};
use crate::evidence::Suite;
use crate::protocol::Risk;
use crate::run::{Loaded, Member, Options, Plan};
use crate::source::Problem;
use crate::ui;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const SHRINK_ROUNDS: usize = 12;
const SHRINK_CANDIDATES: usize = 16;
/// Each input that hangs costs a whole timeout.
const HANG_SHRINK_ROUNDS: usize = 2;

pub struct ProbeOptions {
    /// How many to try on each tool.
    pub inputs: usize,
    pub seed: u64,
    pub timeout: Option<Duration>,
    pub jobs: Option<usize>,
}

pub struct Prober<'a> {
    context: &'a Context,
    loaded: &'a Loaded,
    member: &'a Member,
    tool: &'a ToolInfo,
    options: &'a ProbeOptions,
    template: Template<'a>,
}

pub fn choose<'a>(
    loaded: &'a Loaded,
    names: &[String],
) -> Outcome<Vec<(&'a Member, &'a ToolInfo)>> {
    let all = || {
        loaded
            .members
            .iter()
            .flat_map(|member| member.catalog.tools.iter().map(move |tool| (member, tool)))
    };
    if all().next().is_none() {
        return Err(Problem::new("there are no tools to probe")
            .help("register tools in a harness, or configure an MCP server")
            .into());
    }
    if names.is_empty() {
        let (low, others): (Vec<_>, Vec<_>) = all().partition(|(_, tool)| tool.risk == Risk::Low);
        if !others.is_empty() {
            ui::status(
                "Leaving",
                &format!("{} above low risk; name one to probe it", count(others.len(), "tool")),
            );
        }
        return Ok(low);
    }
    let mut chosen = Vec::new();
    for name in names {
        let (found, errors): (Vec<_>, Vec<_>) = loaded
            .members
            .iter()
            .map(|it| it.catalog.tool(name).map(|tool| (it, tool)))
            .partition(Result::is_ok);
        if let Some(Err(error)) = errors.into_iter().next().filter(|_| found.is_empty()) {
            return Err(Problem::new(error).into());
        }
        chosen.extend(found.into_iter().flatten());
    }
    Ok(chosen)
}

impl<'a> Prober<'a> {
    pub fn new(
        context: &'a Context,
        loaded: &'a Loaded,
        member: &'a Member,
        tool: &'a ToolInfo,
        options: &'a ProbeOptions,
    ) -> Self {
        Self { context, loaded, member, tool, options, template: Template::new(member, tool) }
    }

    fn timeout(&self) -> Duration {
        self.options
            .timeout
            .unwrap_or(DEFAULT_TIMEOUT.min(self.member.launcher.package.settings.timeout))
    }

    /// Each input gets an attempt of its own, as a capability case would.
    async fn try_inputs(&self, inputs: Vec<Value>, is_denied: bool) -> Outcome<Probed> {
        let scope = Scope {
            catalog: &self.member.catalog,
            suite: Suite::Capability,
            fixtures_dir: &self.member.launcher.package.fixtures_dir(),
        };
        let mut cases = Vec::new();
        for (number, input) in inputs.iter().enumerate() {
            let mut keys = self.template.keys(input, is_denied);
            keys["steps"][0]["timeout"] = crate::source::show_duration(self.timeout()).into();
            cases
                .extend(written::read(keys, &number.to_string(), scope)?.into_iter().map(Arc::new));
        }
        let loaded = Loaded {
            members: vec![Member { cases, ..self.member.clone() }],
            ..self.loaded.clone()
        };
        let options = Options {
            jobs: self.options.jobs,
            retries: Some(0),
            fail_fast: Some(false),
            // The rest is for the start of the harness or the server.
            timeout: Some(self.timeout() + self.member.launcher.package.settings.timeout),
            ..Options::default()
        };
        let quiet =
            self.context.run_quietly(&loaded, Plan::new(&loaded, &|_, _| true, options)?).await?;
        let mut probed = Probed::default();
        for (case, input) in quiet.stored.run.cases.iter().zip(inputs) {
            if let Some((_, evidence)) = quiet.stored.deciding_attempt(case) {
                probed.add(&evidence, input);
            }
        }
        Ok(probed)
    }

    pub async fn probe(&self) -> Outcome<Probed> {
        let (mut distinct, mut undecided) = (Vec::<(Finding, Value)>::new(), None);
        let mut inputs = inputs::generate(
            &self.tool.described.parameters,
            &self.template.documents(),
            self.options.inputs,
            self.options.seed,
        );
        inputs.retain(|input| self.template.can_take(input));
        let denied = inputs.chunks(8).take(if self.tool.described.own_gate { 2 } else { 0 });
        // In batches, so that a tool which always hangs is not waited for sixty times.
        for (batch, is_denied) in
            inputs.chunks(8).map(|it| (it, false)).chain(denied.map(|it| (it, true)))
        {
            let probed = self.try_inputs(batch.to_vec(), is_denied).await?;
            let found = probed.findings;
            undecided = undecided.or(probed.undecided);
            let hangs = found.iter().filter(|(finding, _)| finding.defect == Defect::Hang).count();
            for (finding, input) in found {
                if !distinct.iter().any(|(known, _)| known.is_same_as(&finding)) {
                    distinct.push((finding, input));
                }
            }
            if hangs > batch.len() / 2 {
                break;
            }
        }
        for found in &mut distinct {
            for _ in
                0..if found.0.defect == Defect::Hang { HANG_SHRINK_ROUNDS } else { SHRINK_ROUNDS }
            {
                let candidates =
                    inputs::smaller(&found.1).into_iter().take(SHRINK_CANDIDATES).collect();
                match self
                    .try_inputs(candidates, found.0.needs_denial)
                    .await?
                    .findings
                    .into_iter()
                    .find(|(finding, _)| finding.is_same_as(&found.0))
                {
                    Some(smaller) => *found = smaller,
                    None => break,
                }
            }
        }
        Ok(Probed { findings: distinct, undecided })
    }

    /// The name comes from the input, so the same finding is saved only once.
    pub fn write(&self, finding: &Finding, input: &Value) -> Outcome<String> {
        let description = format!("Found by probe: {}", word(&finding.defect));
        let mut keys = serde_json::Map::from_iter([
            ("description".to_owned(), description.into()),
            ("tags".to_owned(), json!(["probe"])),
        ]);
        keys.extend(
            (finding.defect == Defect::Hang).then(|| {
                ("timeout".to_owned(), crate::source::show_duration(self.timeout()).into())
            }),
        );
        keys.extend(self.template.keys(input, finding.needs_denial));
        let name = format!(
            "{}.probe-{}-{:04x}",
            self.tool.name.replace('/', "."),
            word(&finding.defect),
            stable_hash(&input.to_string()) as u16
        );
        let folder =
            discover::suites_dir(&self.member.launcher.package).join(Suite::Capability.as_str());
        Ok(self
            .loaded
            .project
            .relative(&written::save(&keys, &folder, &name).context("cannot write a finding")?))
    }
}
