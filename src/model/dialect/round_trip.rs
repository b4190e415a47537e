//! What a dialect writes, it reads back the same, also by way of any other dialect.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::translate::Translator;
use super::{Api, Assembler, DIALECTS, Restreamer, Spoken, read_reply, write_stream};
use crate::conversation::{
    Message, OutputSchema, Parameters, Part, Reply, Request, Speaker, Stop, Tool, ToolCall,
    ToolChoice, ToolOutput, Usage,
};

fn any_api() -> impl Strategy<Value = Api> {
    prop::sample::select(DIALECTS.to_vec())
}

/// Never blank, which not every API can say.
const TEXT: &str = "[a-z🙂\"{][a-zé🙂 ,:\n\"\\\\]{0,20}";

fn any_calls() -> impl Strategy<Value = Vec<(String, Value)>> {
    let args = (TEXT, any::<i32>())
        .prop_map(|(text, n)| json!({"text": text, "id": n, "nested": {"list": [n, null]}}));
    prop::collection::vec(("read|write", prop_oneof![args, Just(json!({}))]), 0..3)
}

fn numbered(calls: Vec<(String, Value)>, round: usize) -> Vec<ToolCall> {
    calls
        .into_iter()
        .zip(0..)
        .map(|((name, args), n)| ToolCall { id: format!("c{round}_{n}"), name, args })
        .collect()
}

prop_compose! {
    fn any_messages()(rounds in prop::collection::vec((TEXT, any::<bool>(), prop::option::of(TEXT), any_calls(), TEXT), 1..4)) -> Vec<Message> {
        let mut messages = Vec::new();
        for (round, (question, has_image, answer, calls, result)) in rounds.into_iter().enumerate() {
            let image = has_image.then(|| Part::Image("data:image/png;base64,AAAA".to_owned()));
            messages.push(Message::new(Speaker::User, [Part::Text(question)].into_iter().chain(image).collect()));
            let calls = numbered(calls, round);
            let parts: Vec<_> = answer.map(Part::Text).into_iter().chain(calls.iter().cloned().map(Part::Call)).collect();
            if !parts.is_empty() { messages.push(Message::new(Speaker::Assistant, parts)); }
            messages.extend(calls.iter().map(|call| Message::of_result(call, &result)));
        }
        messages
    }
}

prop_compose! {
    fn any_request()(
        instructions in prop::option::of(TEXT),
        messages in any_messages(),
        max_tokens in 1..9999_u64,
        temperature in prop::option::of(0.0..2.0),
        tool_choice in prop::sample::select(vec![None, Some(ToolChoice::Auto), Some(ToolChoice::NoTool), Some(ToolChoice::AnyTool), Some(ToolChoice::Named("read".into()))]),
        has_schema in any::<bool>(),
    ) -> Request {
        let schema = json!({"type": "object", "properties": {"file_name": {"type": "string"}}});
        Request {
            instructions,
            messages,
            tools: ["read", "write"].map(|name| Tool::function(name, Some("A tool"), &schema)).into(),
            parameters: Parameters { max_tokens: Some(max_tokens), temperature, tool_choice, ..Parameters::default() },
            output_schema: has_schema.then(|| OutputSchema { name: String::new(), schema, is_strict: false }),
            ..Request::default()
        }
    }
}

prop_compose! {
    fn any_reply()(reasoning in prop::option::of(TEXT), text in prop::option::of(TEXT), calls in any_calls(), is_cut in any::<bool>(), cached_tokens in 0..9_u64) -> Reply {
        let spoken = reasoning.map(Part::Reasoning).into_iter().chain(text.map(Part::Text));
        let usage = Usage { cached_tokens, ..Usage::new(9, 4) };
        let reply = Reply::new(spoken.chain(numbered(calls, 0).into_iter().map(Part::Call)).collect(), Some(usage));
        Reply { stop: if is_cut { Stop::TokenLimit } else { Stop::Finished }, ..reply }
    }
}

/// Who says what, in order. APIs differ in how they group that into messages.
fn conversation(request: &Request) -> Vec<(Speaker, Part)> {
    let of_message = |message: &Message| -> Vec<_> {
        let with_speaker = |part: &Part| match part {
            Part::Result(output) => {
                (Speaker::Tool, Part::Result(ToolOutput { tool: None, ..output.clone() }))
            }
            other => (message.speaker, other.clone()),
        };
        message.parts.iter().map(with_speaker).collect()
    };
    let system = request.instructions.clone().map(|text| (Speaker::System, Part::Text(text)));
    system.into_iter().chain(request.messages.iter().flat_map(of_message)).collect()
}

fn essence(request: &Request) -> impl PartialEq + std::fmt::Debug {
    (
        conversation(request),
        &request.tools,
        &request.parameters,
        // For Anthropic, a schema is closed.
        request.output_schema.as_ref().map(|it| &it.schema["properties"]),
        &request.extra,
    )
}

fn said(reply: &Reply) -> impl PartialEq + std::fmt::Debug + use<> {
    let Reply { message, stop, usage, .. } = reply;
    (
        message.reasoning(),
        message.text(),
        message.calls().cloned().collect::<Vec<_>>(),
        stop.clone(),
        *usage,
    )
}

fn read_stream(api: Api, bytes: &[u8]) -> (Reply, String) {
    let (mut assembler, mut text) = (Assembler::new(api), String::new());
    let texts =
        |event: &Value| api.spoken_in(event).into_iter().filter(|(kind, _)| *kind == Spoken::Text);
    assembler.push_and_watch(bytes, |event| text.extend(texts(event).map(|(_, piece)| piece)));
    (read_reply(api, &assembler.reply().unwrap(), 1).unwrap(), text)
}

fn wanting_all() -> Request {
    Request { wants_usage: true, wants_reasoning: true, ..Request::default() }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_request_is_the_same_when_it_is_read_back_and_when_it_is_translated(request in any_request(), from in any_api(), to in any_api()) {
        let read = from.read_request(&mut from.write_request(&request, "m").unwrap()).unwrap();
        prop_assert_eq!(essence(&read), essence(&request));
        let mut translated = Translator::new(to).request(&read, "m", false).unwrap();
        let arrived = to.read_request(&mut translated.body).unwrap();
        // What an API refuses is left out, and named.
        let mut due = request;
        if translated.left_out.iter().any(|it| it == "`temperature`" || it == "`top_p`") {
            (due.parameters.temperature, due.parameters.top_p) = (None, None);
        }
        prop_assert_eq!(essence(&arrived), essence(&due));
        prop_assert!(translated.left_out.is_empty() || !to.demands().takes_sampling);
    }

    #[test]
    fn a_reply_is_the_same_when_it_is_read_back_plain_or_streamed(reply in any_reply(), api in any_api()) {
        let body = api.write_reply(&reply, &wanting_all(), "m", 1);
        prop_assert_eq!(said(&read_reply(api, &body, 1).unwrap()), said(&reply));
        let stream: Vec<_> = write_stream(api, &body, &wanting_all()).into_chunks().flatten().collect();
        prop_assert_eq!(said(&read_stream(api, &stream).0), said(&reply));
    }

    #[test]
    fn a_reply_is_the_same_when_it_is_streamed_as_it_arrives(reply in any_reply(), api in any_api(), streamed_chars in 0..50_usize) {
        let mut writer = Restreamer::new(api, wanting_all(), "m", 1);
        let (reasoning, text) = (reply.message.reasoning(), reply.message.text());
        let pieces = reasoning.chars().map(|c| (Spoken::Reasoning, c)).chain(text.chars().map(|c| (Spoken::Text, c)));
        let mut stream: Vec<_> = pieces.take(streamed_chars).flat_map(|(kind, c)| writer.speak(kind, &c.to_string())).collect();
        stream.extend(writer.finish(reply.clone()));
        let (read, deltas) = read_stream(api, &stream);
        prop_assert_eq!((said(&read), deltas), (said(&reply), text));
    }
}
