//! End-to-end tests: the real binary, and the real wasm on real workerd.
//!
//! Each test has its own home folder and server. They use signals and symlinks, so they run on Unix.
#![cfg(unix)]

mod access;
mod backup;
mod board;
mod branches;
mod cli;
mod connections;
mod conversations;
mod dashboard;
mod device_faults;
mod devices;
mod faults;
mod guard;
mod guides;
mod harm;
mod hooks;
mod http;
mod identity;
mod inform;
mod init;
mod local_server;
mod local_storage;
mod mcp;
mod networks;
mod news;
mod oauth;
mod operating;
mod packages;
mod paths;
mod pools;
mod real_services;
mod released;
mod remote_mcp;
mod resources;
mod restarts;
mod run;
mod sandboxes;
mod scenarios;
mod snapshots;
mod stale;
mod stress;
mod support;
mod team;
mod tenants;
mod terminal;
mod unreadable;
mod waiting;
mod work;
mod work_seeded;
