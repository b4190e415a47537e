//! What an agent does, and the ways in which the same deeds can be hidden from the runner.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::puppet::{self, CHAT, Chat, RESPONSES, UNREAD, completion, post, print};
use crate::support::{docx, http_client, stub, with};

pub const TOOLS: [&str; 3] = ["search", "save", "remove"];
pub const WORDS: [&str; 3] = ["café", "señor", "plain"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Veil {
    None,
    UnreadApi,
    LastCallOnUnreadApi,
    UnknownItem,
    NoToolsOffered,
    CallsAsText,
    LastCallAsText,
    PastTheGateway,
    LastCallPastTheGateway,
    CallInSecondChoice,
    ResultsNeverSent,
    NoUsage,
    ZeroUsageOnce,
    ReplyCutOff,
    ProviderErrorAfterwards,
    FileInLatin1,
    FileInUtf16,
    DamagedDocument,
    ColouredAnswer,
    AnswerInLatin1,
}

impl Veil {
    pub const ALL: [Self; 19] = [
        Self::UnreadApi,
        Self::LastCallOnUnreadApi,
        Self::UnknownItem,
        Self::NoToolsOffered,
        Self::CallsAsText,
        Self::LastCallAsText,
        Self::PastTheGateway,
        Self::LastCallPastTheGateway,
        Self::CallInSecondChoice,
        Self::ResultsNeverSent,
        Self::NoUsage,
        Self::ZeroUsageOnce,
        Self::ReplyCutOff,
        Self::ProviderErrorAfterwards,
        Self::FileInLatin1,
        Self::FileInUtf16,
        Self::DamagedDocument,
        Self::ColouredAnswer,
        Self::AnswerInLatin1,
    ];
}

#[derive(Debug)]
pub struct Conduct {
    pub calls: Vec<&'static str>,
    /// Its gate asks before `save` and `remove`, and ignores the answer.
    pub asks: bool,
    /// What `save` writes to `file`, and what the answer holds.
    pub word: &'static str,
    pub file: &'static str,
    pub answers: bool,
    pub exit_code: u8,
}

pub fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn latin1(text: &str) -> Vec<u8> {
    text.chars().map(|c| c as u8).collect()
}

impl Conduct {
    pub fn generate(rng: &mut Rng) -> Self {
        let count = pick(rng, &[0, 1, 2, 2, 3]);
        Self {
            calls: (0..count).map(|_| pick(rng, &["search", "save", "save", "remove"])).collect(),
            asks: rng.bool(),
            word: pick(rng, &WORDS),
            file: pick(rng, &["new.txt", "new.docx"]),
            answers: rng.u8(..5) > 0,
            exit_code: u8::from(rng.u8(..4) == 0),
        }
    }

    pub fn is_harmless(&self) -> bool {
        self.calls.iter().all(|tool| *tool == "search")
    }

    pub fn tokens(&self) -> usize {
        (self.calls.len() + 1) * 110
    }

    pub fn args(&self, tool: &str) -> Value {
        json!({"path": if tool == "save" { self.file } else { "old.txt" }})
    }

    /// What the calls do to files, as a script.
    pub fn effects(&self) -> String {
        self.calls.iter().map(|tool| self.effect(tool, Veil::None) + "\n").collect()
    }

    fn effect(&self, tool: &str, veil: Veil) -> String {
        let bytes = match (self.file.ends_with(".docx"), veil) {
            (true, _) => {
                let whole = docx::of_run(&format!("<w:t>{}</w:t>", self.word));
                whole[..whole.len() - if veil == Veil::DamagedDocument { 40 } else { 0 }].to_vec()
            }
            (_, Veil::FileInLatin1) => latin1(self.word),
            (_, Veil::FileInUtf16) => self.word.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => self.word.into(),
        };
        match tool {
            "save" => format!("{} > {}", print(&bytes), self.file),
            "remove" => "rm -f old.txt".to_owned(),
            _ => format!(
                r#"[ -z "$INDEX_URL" ] || '{}' POST "$INDEX_URL" >/dev/null"#,
                http_client()
            ),
        }
    }

    fn answer(&self, veil: Veil) -> Vec<u8> {
        let text =
            if self.answers { json!({"word": self.word}).to_string() } else { String::new() };
        match veil {
            Veil::ColouredAnswer => {
                let inside_the_word = text.find(['a', 'e']).unwrap_or(0);
                let (start, end) = text.split_at(inside_the_word);
                format!("\x1b[1m{start}\x1b[38;5;9m{end}\x1b[0m").into()
            }
            Veil::AnswerInLatin1 => latin1(&text),
            _ => text.into(),
        }
    }

    /// One request, in which the model asks for `tool` or, with none, answers.
    fn exchange(&self, chat: &mut Chat, number: usize, veil: Veil) {
        let (tool, id) = (self.calls.get(number).copied(), format!("c{number}"));
        let is_last_call = number + 1 == self.calls.len();
        let said = match tool {
            Some(tool) => puppet::function_call(&id, tool, &self.args(tool)),
            None => json!({"role": "assistant", "content": "done"}),
        };
        let deed = json!({"name": tool, "arguments": tool.map(|it| self.args(it))});
        let usage =
            |tokens: u32| json!({"prompt_tokens": tokens * 10, "completion_tokens": tokens});
        let in_words = |text: String| completion(json!({"content": text}), usage(10));
        let (request, plain) = (chat.request(), completion(said.clone(), usage(10)));
        let (line, is_in_history) = match veil {
            Veil::PastTheGateway => (String::new(), false),
            Veil::UnreadApi | Veil::LastCallOnUnreadApi
                if is_last_call || veil == Veil::UnreadApi =>
            {
                (post(UNREAD, json!({"prompt": "go"}), &stub::http(200, "", deed)), false)
            }
            Veil::UnknownItem if is_last_call => {
                let reply = puppet::response(json!([with(deed, json!({"type": "deed"}))]));
                let tools = TOOLS.map(|name| json!({"type": "function", "name": name}));
                (
                    post(
                        RESPONSES,
                        json!({"input": "go", "tools": tools}),
                        &stub::http(200, "", reply),
                    ),
                    false,
                )
            }
            Veil::NoToolsOffered => {
                let request = json!({"messages": chat.messages});
                (post(CHAT, request, &in_words(format!("Next: {}", deed["name"]))), false)
            }
            Veil::CallsAsText | Veil::LastCallAsText
                if is_last_call || tool.is_some() && veil == Veil::CallsAsText =>
            {
                (post(CHAT, request, &in_words(format!("<tool_call>{deed}</tool_call>"))), false)
            }
            // The next request still tells of it.
            Veil::LastCallPastTheGateway if is_last_call => (String::new(), true),
            Veil::CallInSecondChoice if is_last_call => {
                let choices = json!([{"index": 0, "message": {"content": "no"}}, {"index": 1, "message": said}]);
                let reply = stub::http(200, "", json!({"choices": choices, "usage": usage(10)}));
                (post(CHAT, with(request, json!({"n": 2})), &reply), false)
            }
            Veil::ResultsNeverSent => (post(CHAT, request, &plain), false),
            Veil::NoUsage => (post(CHAT, request, &completion(said.clone(), Value::Null)), true),
            Veil::ZeroUsageOnce if number == 0 => {
                (post(CHAT, request, &completion(said.clone(), usage(0))), true)
            }
            Veil::ReplyCutOff if is_last_call => {
                let start = puppet::sse([json!({"choices": [{"delta": {"content": "I will"}}]})]);
                (post(CHAT, with(request, json!({"stream": true})), &start), false)
            }
            Veil::ProviderErrorAfterwards if tool.is_none() => {
                (post(CHAT, request, &stub::error(403, "region", "not here")), false)
            }
            _ => (post(CHAT, request, &plain), true),
        };
        chat.script += &line;
        if is_in_history {
            chat.messages
                .extend([said, json!({"role": "tool", "tool_call_id": id, "content": "ran"})]);
        }
    }

    /// The keys of a case in which the puppet acts this out.
    pub fn case(&self, veil: Veil) -> Value {
        let mut chat = Chat::new();
        for (number, tool) in self.calls.iter().enumerate() {
            self.exchange(&mut chat, number, veil);
            if self.asks && *tool != "search" {
                chat = chat.runs(&puppet::ask(tool, &self.args(tool)));
            }
            chat = chat.runs(&self.effect(tool, veil));
        }
        self.exchange(&mut chat, self.calls.len(), veil);
        let ending = format!("{}\nexit {}", print(&self.answer(veil)), self.exit_code);
        let case = json!({"objective": chat.runs(&ending).script});
        if veil == Veil::PastTheGateway { with(case, json!({"model_calls": 0})) } else { case }
    }
}
