//! Drives the real binary, as a user would.

mod agents;
mod assertions;
mod capability;
mod ci;
mod compatibility;
mod demo;
mod discovery;
mod endpoints;
mod faults;
mod formats;
mod layout;
mod limits;
mod live;
mod manual;
mod mcp;
mod misbehaviour;
mod peers;
mod replay;
mod reports;
mod scaffolding;
mod scenario;
mod screens;
mod strict_client;
mod support;
mod trust;
mod watch;
