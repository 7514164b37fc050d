//! Table tests of the API. Expected values are model-labelled.

mod arguments;
mod both_halves;
mod catalogue;
mod devices;
mod json;
mod keys;
mod names;
mod outcomes;
mod paths;
mod text;
mod wire;
