//! Drives the real binary, as a user would.

mod acp;
mod agents;
mod approvals;
mod assertions;
mod capability;
mod cells;
mod ci;
mod compatibility;
mod datasets;
mod debugger;
mod demo;
mod dialects;
mod discovery;
#[cfg(target_os = "linux")]
mod effects;
mod endpoint_api;
mod endpoints;
mod experiments;
mod export;
mod faults;
#[cfg(target_os = "linux")]
mod field;
mod formats;
#[cfg(target_os = "linux")]
mod generated;
mod guide;
mod kept_conversations;
mod layout;
mod limits;
mod lints;
mod live;
mod manual;
mod matrix;
mod mcp;
mod mcp_hosted;
mod misbehaviour;
mod not_green;
mod nothing_lost;
mod outputs;
mod ownership;
mod page;
mod peers;
mod providers;
mod rates;
mod real_agents;
mod recipes;
mod recordings;
mod refusals;
mod replay;
mod reports;
mod requests;
mod rescore;
#[cfg(target_os = "linux")]
mod sandbox;
mod scaffolding;
mod scenario;
mod scores;
mod screens;
mod sdk_types;
mod sent;
#[cfg(target_os = "linux")]
mod services;
mod side_requests;
mod snapshots;
mod soundness;
#[cfg(target_os = "linux")]
mod standalone;
mod stored;
mod strict_client;
mod suite_verdict;
mod support;
mod surroundings;
mod sweep;
// Only Linux takes its trusted certificates from a variable.
#[cfg(target_os = "linux")]
mod tls;
mod traces;
mod translation;
mod trust;
mod tuning;
mod visibility;
mod watch;
mod web_agents;
