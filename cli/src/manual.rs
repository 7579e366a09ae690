//! Compiles the manual's Rust examples as tests, so that a program which follows them keeps working.

#[doc = include_str!("../../docs/changes.md")]
struct Changes;

#[doc = include_str!("../../docs/embedding.md")]
struct Embedding;

#[doc = include_str!("../../docs/profiling.md")]
struct Profiling;

#[doc = include_str!("../../docs/runtime.md")]
struct Runtime;
