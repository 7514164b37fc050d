//! Table tests of the protocol. Expected values are model-labelled.

mod arguments;
mod catalogue;
mod keys;
mod names;
mod paths;
mod text;
mod wire;
