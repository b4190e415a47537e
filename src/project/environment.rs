//! The shell's variables and `.env`: the live settings, and what children may see.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::dotenv;
use super::dotenv::{DotEnv, Flaws};
use crate::base::redact::{MIN_SECRET_CHARS, is_credential};
use crate::base::text::suggest;
use crate::project::settings::Settings;
use crate::source::variables::Variables;
use crate::source::{Problem, SourceFile, variables};

pub const ENABLE: &str = "AI_LIVE_ENABLE";
pub const LIVE: [&str; 3] = ["AI_LIVE_BASE_URL", "AI_LIVE_MODEL_NAME", "AI_LIVE_API_KEY"];
pub const JUDGE: [&str; 3] = ["AI_JUDGE_BASE_URL", "AI_JUDGE_MODEL_NAME", "AI_JUDGE_API_KEY"];
pub const LIVE_API: &str = "AI_LIVE_API";
pub const JUDGE_API: &str = "AI_JUDGE_API";
pub const API_NAMES: [&str; 4] = ["chat", "responses", "anthropic", "gemini"];
const ON: [&str; 4] = ["1", "true", "yes", "on"];
const OFF: [&str; 4] = ["0", "false", "no", "off"];
const MODEL_KEYS: [&str; 3] = [LIVE[2], JUDGE[2], "OPENAI_API_KEY"];

/// With one of these, an agent could go round the gateway and spend real money.
const PROVIDER_KEYS: &[&str] = &[
    "AI21_API_KEY",
    "AI_GATEWAY_API_KEY",
    "ANTHROPIC_ADMIN_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "BASETEN_API_KEY",
    "CEREBRAS_API_KEY",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "COHERE_API_KEY",
    "CO_API_KEY",
    "DASHSCOPE_API_KEY",
    "DEEPINFRA_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "GROQ_API_KEY",
    "HF_TOKEN",
    "HUGGINGFACE_API_KEY",
    "LITELLM_API_KEY",
    "MINIMAX_API_KEY",
    "MISTRAL_API_KEY",
    "MOONSHOT_API_KEY",
    "NEBIUS_API_KEY",
    "NVIDIA_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENROUTER_API_KEY",
    "PERPLEXITYAI_API_KEY",
    "PERPLEXITY_API_KEY",
    "SAMBANOVA_API_KEY",
    "TOGETHERAI_API_KEY",
    "TOGETHER_API_KEY",
    "VOYAGE_API_KEY",
    "XAI_API_KEY",
    "ZAI_API_KEY",
];

/// Git gives these to its hooks. With them, a subject's `git commit` would go to the user's repository.
pub const GIT_REPOSITORY_VARIABLES: [&str; 14] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

type Map = BTreeMap<String, String>;

pub struct Environment {
    shell: Map,
    file: Map,
    /// What `${{ env.NAME }}` sees in a case: the shell without the model keys.
    pub for_cases: Arc<Map>,
    /// What it sees in a setting, which may pass on anything by name.
    pub for_settings: Arc<Map>,
    /// The shell's variables that no child inherits.
    pub withheld: Vec<String>,
    /// Those that no agent inherits either: the keys of other providers, under any name.
    pub withheld_from_agents: Vec<String>,
    /// Those that no subject inherits unless a setting names them.
    pub credentials: Vec<String>,
    /// The lines of `.env` that could not be read, by the name that they seem to set.
    flaws: Flaws,
}

#[derive(Clone, PartialEq)]
pub struct EndpointSettings {
    /// Without a trailing slash.
    pub base_url: String,
    pub model: String,
    pub key: Option<String>,
    /// One of [`API_NAMES`], if the user has said which the endpoint speaks.
    pub api: Option<&'static str>,
}

pub struct LiveSettings {
    pub agent: EndpointSettings,
    pub judge: EndpointSettings,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LiveOff {
    #[error("{ENABLE} is not set")]
    Unset,
    #[error("{ENABLE} is off")]
    Off,
}

impl Environment {
    pub fn load(root: &Path) -> Result<Self, Problem> {
        let shell = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let path = root.join(".env");
        // A Python virtual environment is often a folder of this name.
        if !path.exists() || path.is_dir() {
            return Ok(Self::new(shell, Map::new()));
        }
        let DotEnv { values, flaws } =
            dotenv::parse(&SourceFile::read_lossy(&path, root)?.text, &shell);
        Ok(Self { flaws, ..Self::new(shell, values) })
    }

    fn new(shell: Map, file: Map) -> Self {
        let keys: Vec<_> =
            model_secrets(&shell, &file).filter(|key| key.len() >= MIN_SECRET_CHARS).collect();
        // A key is withheld under any name, as when `.env` says AI_LIVE_API_KEY=${GROQ_API_KEY}.
        let (withheld, for_cases): (Map, Map) =
            shell.clone().into_iter().partition(|(name, value)| {
                is_model_key(name) || keys.iter().any(|key| value.contains(key))
            });
        let provider_keys: Vec<_> = values_of(&shell, &file, PROVIDER_KEYS)
            .filter(|key| key.len() >= MIN_SECRET_CHARS)
            .collect();
        let is_provider_key = |(name, value): &(&String, &String)| {
            PROVIDER_KEYS.contains(&name.as_str())
                || provider_keys.iter().any(|key| value.contains(key))
        };
        let withheld_from_agents =
            shell.iter().filter(is_provider_key).map(|(name, _)| name.clone()).collect();
        // Without its proxy a subject could reach nothing, so that password is only masked.
        let holds_one = |(name, value): &(&String, &String)| {
            is_credential(name, value)
                || password_in(value).is_some() && !name.to_lowercase().ends_with("_proxy")
        };
        let credentials = shell.iter().filter(holds_one).map(|(name, _)| name.clone()).collect();
        let mut for_settings = shell.clone();
        for (name, value) in &file {
            if for_settings.get(name).is_none_or(String::is_empty) {
                for_settings.insert(name.clone(), value.clone());
            }
        }
        Self {
            for_cases: Arc::new(for_cases),
            for_settings: Arc::new(for_settings),
            withheld: withheld.into_keys().collect(),
            withheld_from_agents,
            credentials,
            flaws: Flaws::new(),
            shell,
            file,
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.for_settings.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn origin(&self, name: &str) -> Option<&'static str> {
        self.get(name)?;
        Some(if self.shell.get(name).is_some_and(|value| !value.is_empty()) {
            "the shell"
        } else {
            ".env"
        })
    }

    /// The model keys from both places, whichever of them wins, and the shell's credentials.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets: Vec<_> = model_secrets(&self.shell, &self.file).collect();
        secrets.extend(self.values_of(PROVIDER_KEYS).map(str::to_owned));
        for (name, value) in &self.shell {
            if is_credential(name, value) {
                secrets.push(value.clone());
            }
            secrets.extend(password_in(value));
        }
        secrets
    }

    /// From both places.
    pub fn values_of<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a str> {
        values_of(&self.shell, &self.file, names)
    }

    /// A line of `.env` that cannot be read matters only once its variable is needed.
    pub fn require_readable(&self, name: &str) -> Result<(), Problem> {
        match self.flaws.get(name).filter(|_| self.shell.get(name).is_none_or(String::is_empty)) {
            Some(flaw) => Err(Problem::new(format!(".env:{}: {name}: {}", flaw.line, flaw.cause))),
            None => Ok(()),
        }
    }

    /// The credentials that a package's settings pass on, which are known before any subject starts.
    pub fn secrets_in(&self, settings: &Settings) -> Result<Vec<String>, Problem> {
        let variables = Variables::default().falling_back_to(&self.for_settings);
        settings.secrets.iter().try_for_each(|name| self.require_readable(name))?;
        let mut secrets = Vec::new();
        for (given_as, template) in settings.passed_on() {
            for name in variables::named_in(template).filter_map(|path| path.strip_prefix("env.")) {
                self.require_readable(name)?;
                let value = self.get(name);
                secrets.extend(value.filter(|it| is_credential(name, it)).map(str::to_owned));
                secrets.extend(value.and_then(password_in));
            }
            let credential = variables.text(template).ok().filter(|it| is_credential(given_as, it));
            secrets.extend(credential.map(|it| it.trim_start_matches("Bearer ").to_owned()));
        }
        Ok(secrets)
    }

    /// A word that means neither on nor off must not skip the live cases.
    pub fn require_clear_switch(&self) -> Result<(), Problem> {
        self.require_readable(ENABLE)?;
        match self
            .get(ENABLE)
            .filter(|word| ![ON, OFF].concat().contains(&word.to_lowercase().as_str()))
        {
            Some(_) => Err(Problem::new(format!(
                "{ENABLE} in {} means neither on nor off",
                self.origin(ENABLE).unwrap_or_default()
            ))
            .help(format!(
                "set it to one of {}, or of {}",
                ON.join(", "),
                OFF.join(", ")
            ))),
            None => Ok(()),
        }
    }

    pub fn live_enabled(&self) -> Result<(), LiveOff> {
        match self.get(ENABLE) {
            Some(word) if ON.contains(&word.to_lowercase().as_str()) => Ok(()),
            Some(_) => Err(LiveOff::Off),
            None => Err(LiveOff::Unset),
        }
    }

    /// `model` is the `--model` flag.
    pub fn live_settings(&self, model: Option<&str>) -> Result<LiveSettings, Problem> {
        LIVE.into_iter()
            .chain(JUDGE)
            .chain([LIVE_API, JUDGE_API])
            .try_for_each(|name| self.require_readable(name))?;
        let unset = |name: &str| {
            Problem::new(format!("live runs are switched on, but {name} is not set"))
                .help("set it in the shell or in `.env` at the workspace root")
        };
        let agent = EndpointSettings {
            base_url: self.base_url(LIVE[0])?.ok_or_else(|| unset(LIVE[0]))?,
            model: model.or(self.get(LIVE[1])).ok_or_else(|| unset(LIVE[1]))?.to_owned(),
            key: self.key(LIVE[2])?,
            api: self.api(LIVE_API)?,
        };
        let base_url = self.base_url(JUDGE[0])?.unwrap_or_else(|| agent.base_url.clone());
        let judge = EndpointSettings {
            // Not `--model`: models side by side need one judge.
            model: self.get(JUDGE[1]).or(self.get(LIVE[1])).unwrap_or(&agent.model).to_owned(),
            // One provider's key is never sent to another.
            key: self
                .key(JUDGE[2])?
                .or_else(|| agent.key.clone().filter(|_| base_url == agent.base_url)),
            api: self.api(JUDGE_API)?.or(agent.api.filter(|_| base_url == agent.base_url)),
            base_url,
        };
        Ok(LiveSettings { agent, judge })
    }

    fn api(&self, name: &str) -> Result<Option<&'static str>, Problem> {
        let Some(word) = self.get(name) else { return Ok(None) };
        // The value is not shown: with this name, it may well be a key.
        let unknown =
            || Problem::new(format!("{name} names no model API")).help(suggest(word, API_NAMES));
        API_NAMES.into_iter().find(|it| it.eq_ignore_ascii_case(word)).map(Some).ok_or_else(unknown)
    }

    fn key(&self, name: &str) -> Result<Option<String>, Problem> {
        match self.get(name) {
            Some(key) if !key.chars().all(|c| c.is_ascii_graphic() || c == ' ') => Err(
                Problem::new(format!("{name} holds a character that an HTTP header cannot carry"))
                    .help("look for a line break or an invisible character that came with pasting"),
            ),
            key => Ok(key.map(str::to_owned)),
        }
    }

    fn base_url(&self, name: &str) -> Result<Option<String>, Problem> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let mut url = reqwest::Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Problem::new(format!("{name} is not an http or https URL"))
                    .help("write it like https://api.openai.com/v1")
            })?;
        let path = url.path().trim_end_matches('/');
        let turn_paths = ["/chat/completions", "/responses", "/messages"];
        let path =
            turn_paths.iter().find_map(|it| path.strip_suffix(it)).unwrap_or(path).to_owned();
        url.set_path(&path);
        Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
    }
}

pub fn is_model_key(name: &str) -> bool {
    MODEL_KEYS.contains(&name)
}

/// The keys, and any password in an endpoint's URL.
fn model_secrets<'a>(shell: &'a Map, file: &'a Map) -> impl Iterator<Item = String> {
    const URLS: [&str; 2] = [LIVE[0], JUDGE[0]];
    let passwords = values_of(shell, file, &URLS).filter_map(password_in);
    values_of(shell, file, &MODEL_KEYS).map(str::to_owned).chain(passwords)
}

fn password_in(url: &str) -> Option<String> {
    Some(reqwest::Url::parse(url).ok()?.password()?.to_owned())
}

fn values_of<'a>(
    shell: &'a Map,
    file: &'a Map,
    names: &'a [&str],
) -> impl Iterator<Item = &'a str> {
    let values = names.iter().flat_map(|name| [shell.get(*name), file.get(*name)]).flatten();
    values.map(|value| value.trim()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(shell: &[(&str, &str)], file: &[(&str, &str)]) -> Environment {
        let map = |pairs: &[(&str, &str)]| {
            pairs.iter().map(|&(k, v)| (k.to_owned(), v.to_owned())).collect()
        };
        Environment::new(map(shell), map(file))
    }

    #[test]
    fn the_shell_wins_unless_it_is_empty() {
        let env = environment(&[("A", "shell"), ("B", "")], &[("A", "file"), ("B", "file")]);
        assert_eq!((env.get("A"), env.origin("A")), (Some("shell"), Some("the shell")));
        assert_eq!((env.get("B"), env.origin("B")), (Some("file"), Some(".env")));
    }

    #[test]
    fn a_key_is_withheld_under_any_name() {
        let env = environment(
            &[("GROQ", "gsk-0123456789"), ("HOME", "/h")],
            &[(LIVE[2], "gsk-0123456789")],
        );
        assert_eq!(env.withheld, ["GROQ"]);
        assert_eq!(env.for_cases.keys().collect::<Vec<_>>(), ["HOME"]);
    }

    #[test]
    fn a_base_url_may_end_in_a_slash_or_the_chat_path_and_never_gains_v1() {
        for (url, base) in [
            ("http://h/v1/", "http://h/v1"),
            ("http://h/v1/chat/completions", "http://h/v1"),
            ("http://h", "http://h"),
        ] {
            let live =
                environment(&[(LIVE[0], url), (LIVE[1], "m")], &[]).live_settings(None).unwrap();
            assert_eq!(live.agent.base_url, base);
        }
    }

    #[test]
    fn a_judge_elsewhere_does_not_get_the_live_key() {
        let live = [(LIVE[0], "http://a/v1"), (LIVE[1], "m"), (LIVE[2], "key")];
        assert_eq!(
            environment(&live, &[]).live_settings(None).unwrap().judge.key.as_deref(),
            Some("key")
        );
        assert_eq!(
            environment(&live, &[(JUDGE[0], "http://b/v1")]).live_settings(None).unwrap().judge.key,
            None
        );
    }
}
