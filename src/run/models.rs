//! The models that a case runs on, and whose recording each of those runs has.

use super::plan::Options;
use super::recordings::Models;
use crate::evidence::Suite;
use crate::evidence::case_result::CaseKey;

pub struct OnModel {
    /// `None` is the model of the environment.
    pub model: Option<String>,
    /// It runs beside other models, so its result is named after this one.
    pub is_named: bool,
    /// Its recordings are named after the model.
    pub has_own_recording: bool,
}

impl OnModel {
    fn beside_others(model: &str) -> Self {
        Self { model: Some(model.to_owned()), is_named: true, has_own_recording: true }
    }

    pub fn name(&self) -> Option<String> {
        self.model.clone().filter(|_| self.is_named)
    }

    pub fn recorded_as(&self) -> Option<String> {
        self.model.clone().filter(|_| self.has_own_recording)
    }
}

/// `recorded` is what the case has recordings of. `replays_all` has each of those run, where no flag names a model.
pub fn models_of(
    key: &CaseKey,
    options: &Options,
    recorded: &Models,
    replays_all: bool,
) -> Vec<OnModel> {
    let alone = |model: Option<&String>| OnModel {
        model: model.cloned(),
        is_named: false,
        has_own_recording: recorded.contains(&model.cloned()),
    };
    let mut runs: Vec<_> = match options.models.as_slice() {
        [_, _, ..] if key.suite == Suite::HumanLive => {
            options.models.iter().map(|it| OnModel::beside_others(it)).collect()
        }
        [] if replays_all && !recorded.is_empty() => recorded
            .iter()
            .map(|it| it.as_deref().map_or_else(|| alone(None), OnModel::beside_others))
            .collect(),
        models => vec![alone(models.first())],
    };
    if let Some(only) = &options.only {
        let is_owed = |model: Option<String>| only.contains(&key.with_model(model));
        runs.retain(|it| is_owed(it.name()) || is_owed(it.model.clone()));
        // With no --model, a case runs again on each model that it failed on.
        if options.models.is_empty() {
            runs.retain(|it| !it.is_named);
            let of_case = only.range(key.clone()..).take_while(|it| {
                (&it.package, it.suite, &it.case_id) == (&key.package, key.suite, &key.case_id)
            });
            let failed_on = of_case
                .filter(|it| it.matrix == key.matrix)
                .filter_map(|it| it.on_model.as_deref());
            runs.extend(failed_on.map(OnModel::beside_others));
        }
    }
    runs
}
