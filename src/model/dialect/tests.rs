//! The ways in which real endpoints differ, and the turn that each must give.

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::base::json::items;
use crate::conversation::{Part, ToolCall, Usage};
use crate::evidence::{ModelReply, Stopped};
use crate::model::dialect::fields::text;

fn assembled<'a>(api: Api, reads: impl IntoIterator<Item = &'a [u8]>) -> Option<Value> {
    let mut assembler = Assembler::new(api);
    for read in reads {
        assembler.push(read);
    }
    assembler.end_of_bytes();
    assembler.reply()
}

fn read(api: Api, body: &Value, exchange: usize) -> Result<ModelReply, BadReply> {
    read_reply(api, body, exchange).map(|reply| ModelReply::from(&reply))
}

/// The message of a chat reply, as the next request has it.
fn sent_back(body: &Value) -> Value {
    let request = Request {
        messages: vec![read_reply(&Chat, body, 1).unwrap().message],
        ..Request::default()
    };
    Chat.write_request(&request, "m").unwrap()["messages"][0].clone()
}

fn sse(chunks: &[Value], ending: &str) -> String {
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + ending
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn streamed(chunks: &[Value]) -> Result<ModelReply, BadReply> {
    read(&Chat, &assembled(&Chat, [sse(chunks, "data: [DONE]\n\n").as_bytes()]).unwrap(), 1)
}

fn calls_of(deltas: Value) -> Vec<(String, String, Value)> {
    let chunks: Vec<_> =
        items(&deltas).iter().map(|it| delta(json!({"tool_calls": [it]}))).collect();
    streamed(&chunks)
        .unwrap()
        .tool_calls
        .into_iter()
        .map(|call| (call.id, call.name, call.args))
        .collect()
}

fn plain_reply(message: Value, finish_reason: &str) -> Value {
    json!({"choices": [{"message": message, "finish_reason": finish_reason}]})
}

#[test]
fn a_new_id_starts_a_call_whatever_its_index() {
    for [first, second] in [[json!(null), json!(null)], [json!(0), json!(0)], [json!(1), json!(2)]]
    {
        let calls = calls_of(json!([
            {"index": first, "id": "a", "function": {"name": "read", "arguments": "{\"n\":"}},
            {"index": first, "function": {"arguments": "1}"}},
            {"index": second, "id": "b", "function": {"name": "read", "arguments": "{\"n\":"}},
            {"index": second, "function": {"arguments": "2}"}},
        ]));
        assert_eq!(
            calls,
            [
                ("a".into(), "read".into(), json!({"n": 1})),
                ("b".into(), "read".into(), json!({"n": 2}))
            ]
        );
    }
}

#[test]
fn interleaved_calls_go_by_index_and_a_missing_id_is_made() {
    let calls = calls_of(json!([
        {"index": 0, "id": "", "function": {"name": "a", "arguments": "{\"n\":"}},
        {"index": 1, "function": {"name": "b", "arguments": ""}},
        {"index": 0, "id": "", "function": {"name": null, "arguments": "1}"}},
    ]));
    assert_eq!(
        calls,
        [
            ("call_1_1".into(), "a".into(), json!({"n": 1})),
            ("call_1_2".into(), "b".into(), json!({}))
        ]
    );
}

#[test]
fn arguments_may_be_an_object_or_empty_and_are_never_repaired() {
    let call = |arguments| json!({"id": "x", "function": {"name": "t", "arguments": arguments}});
    let reply = plain_reply(
        json!({"tool_calls": [call(json!({"n": 1})), call(json!("")), call(json!("{\"n\": 1"))]}),
        "stop",
    );
    let said = read(&Chat, &reply, 1).unwrap();
    let args: Vec<_> = said.tool_calls.iter().map(|call| call.args.clone()).collect();
    assert_eq!(args, [json!({"n": 1}), json!({}), json!("{\"n\": 1")]);
    let sent_back = sent_back(&reply);
    let sent_args: Vec<_> = items(&sent_back["tool_calls"])
        .iter()
        .map(|call| text(&call["function"]["arguments"]))
        .collect();
    assert_eq!(sent_args, ["{\"n\":1}", "{}", "{}"]);
}

#[test]
fn calls_count_whatever_the_finish_reason() {
    for reason in ["stop", "a_new_word"] {
        let reply =
            plain_reply(json!({"tool_calls": [{"id": "x", "function": {"name": "t"}}]}), reason);
        assert_eq!(read(&Chat, &reply, 1).unwrap().tool_calls.len(), 1);
    }
}

#[test]
fn an_error_in_a_200_or_in_mid_stream_drops_the_turn() {
    let error = json!({"error": {"code": 502, "message": "upstream died"}});
    assert_eq!(read(&Chat, &error, 1).unwrap_err().to_string(), "upstream died");
    let partial_call =
        delta(json!({"tool_calls": [{"id": "a", "function": {"name": "rm", "arguments": "{}"}}]}));
    assert_eq!(streamed(&[partial_call, error]).unwrap_err().to_string(), "upstream died");
}

#[test]
fn an_error_may_be_a_list_or_a_string() {
    assert_eq!(error_in(&json!([{"error": {"message": "quota"}}])).unwrap().message, "quota");
    assert_eq!(error_in(&json!({"error": "no such route"})).unwrap().message, "no such route");
    assert!(error_in(&json!({"error": null, "choices": []})).is_none());
}

#[test]
fn either_done_or_a_finish_reason_completes_a_stream() {
    let text = delta(json!({"content": "hi"}));
    let finish = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    let completes = |stream: String| assembled(&Chat, [stream.as_bytes()]).is_some();
    assert!(completes(sse(&[text.clone(), finish], "")));
    assert!(completes(sse(std::slice::from_ref(&text), "data: [DONE]")));
    assert!(!completes(sse(&[text], "data: {\"choi")));
}

#[test]
fn the_last_usage_wins_and_a_missing_one_is_unknown() {
    let usage =
        |output| json!({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": output}});
    let text = delta(json!({"content": "hi"}));
    let said = streamed(&[usage(1), text.clone(), usage(2), json!({"choices": [], "usage": null})])
        .unwrap();
    assert_eq!(said.usage, Some(Usage::new(5, 2)));
    assert_eq!(streamed(&[text]).unwrap().usage, None);
}

#[test]
fn extra_fields_go_back_as_they_came() {
    let signature = json!({"google": {"thought_signature": "s"}});
    let chunks = [
        delta(json!({"reasoning_content": "a", "reasoning_details": [{"n": 1}]})),
        delta(
            json!({"reasoning_content": "b", "tool_calls": [{"id": "x", "function": {"name": "t"}, "extra_content": signature}]}),
        ),
    ];
    let reply = assembled(&Chat, [sse(&chunks, "data: [DONE]\n\n").as_bytes()]).unwrap();
    let call = json!({"id": "x", "type": "function", "function": {"name": "t", "arguments": "{}"}, "extra_content": signature});
    assert_eq!(
        sent_back(&reply),
        json!({"role": "assistant", "content": null, "reasoning_content": "ab", "reasoning_details": [{"n": 1}], "tool_calls": [call]})
    );
}

#[test]
fn thinking_in_the_content_is_not_the_answer() {
    for (content, reasoning, answer) in [
        ("<think>\nhm</think>\n42", "hm", "42"),
        ("hm</think>\n\n42", "hm", "42"),
        ("<think>never ends", "never ends", ""),
        ("Use <think> and </think> tags", "", "Use <think> and </think> tags"),
    ] {
        let said = read(&Chat, &plain_reply(json!({"content": content}), "stop"), 1).unwrap();
        assert_eq!((said.reasoning.as_str(), said.text.as_str()), (reasoning, answer));
    }
}

#[test]
fn what_is_not_understood_is_kept_and_is_never_translated_away() {
    let (part, item) = (json!({"type": "hologram"}), json!({"type": "telepathy", "id": "t"}));
    let mut body =
        json!({"input": [{"role": "user", "content": [part], "mood": "calm"}, item], "novelty": 1});
    let request = Responses.read_request(&mut body).unwrap();
    assert_eq!(request.messages[0].parts, [Part::Unknown(part)]);
    assert_eq!(request.messages[1].parts, [Part::Unknown(item)]);
    assert_eq!(
        (&request.messages[0].extra["mood"], &request.extra["novelty"]),
        (&json!("calm"), &json!(1))
    );
    assert!(Chat.write_request(&request, "m").unwrap_err().to_string().contains("hologram"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_stream_cut_into_reads_at_any_byte_gives_the_same_turn(
        api in prop::sample::select(DIALECTS.to_vec()),
        text in "[a-zé🙂 \n\"]{0,30}",
        args in prop::collection::vec("[a-zé🙂 ,]{0,12}", 0..3),
        line_end in prop::sample::select(vec!["\n", "\r\n"]),
        read_size in 1..40_usize,
    ) {
        let call = |(n, arg)| ToolCall { id: format!("c{n}"), name: "t".into(), args: json!({"arg": arg}) };
        let usage = Some(Usage::new(3, 4));
        let said = ModelReply { text, tool_calls: args.iter().enumerate().map(call).collect(), usage, ..ModelReply::default() };
        let request = Request { wants_usage: true, ..Request::default() };
        let parts = said.tool_calls.iter().cloned().map(Part::Call).chain([Part::Text(said.text.clone())]);
        let chunks = write_stream(api, &api.write_reply(&Reply::new(parts.collect(), usage), &request, "m", 1), &request).into_chunks().collect::<Vec<_>>();
        let stream = String::from_utf8(chunks.concat()).unwrap().replace("\n\n", "\n\n: ping\n\n").replace('\n', line_end);
        let found = read(api, &assembled(api, stream.as_bytes().chunks(read_size)).unwrap(), 1).unwrap();
        prop_assert_eq!(ModelReply { finish_reason: None, ..found }, ModelReply { stopped: Some(Stopped::Finished), ..said });
    }
}
