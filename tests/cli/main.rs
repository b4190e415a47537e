//! Drives the real binary, as a user would.

mod acp;
mod agents;
mod approvals;
mod assertions;
mod capability;
mod ci;
mod compatibility;
mod demo;
mod dialects;
mod discovery;
mod endpoint_api;
mod endpoints;
mod faults;
mod formats;
mod kept_conversations;
mod layout;
mod limits;
mod lints;
mod live;
mod manual;
mod mcp;
mod mcp_hosted;
mod misbehaviour;
mod outputs;
mod ownership;
mod peers;
mod providers;
mod real_agents;
mod refusals;
mod replay;
mod reports;
mod requests;
#[cfg(target_os = "linux")]
mod sandbox;
mod scaffolding;
mod scenario;
mod screens;
mod sent;
mod side_requests;
mod snapshots;
mod soundness;
mod strict_client;
mod support;
mod surroundings;
mod sweep;
// Only Linux takes its trusted certificates from a variable.
#[cfg(target_os = "linux")]
mod tls;
mod translation;
mod trust;
mod visibility;
mod watch;
