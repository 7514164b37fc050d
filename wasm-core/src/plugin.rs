//! The wasm-bindgen exports. `plugin/engine.js` turns their JSON text into objects.

use wasm_bindgen::prelude::{JsError, wasm_bindgen};

use crate::json::{self, JsonEngine};

#[wasm_bindgen]
#[derive(Default)]
pub struct TextEngine(JsonEngine);

#[wasm_bindgen]
impl TextEngine {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn restore(snapshot: &str) -> Result<Self, JsError> {
        Ok(Self(JsonEngine::restore(snapshot)?))
    }

    pub fn snapshot(&self) -> String {
        self.0.snapshot()
    }

    pub fn apply(&mut self, now: &str, command: &str) -> Result<String, JsError> {
        Ok(self.0.apply(now, command)?)
    }

    pub fn leases(&self) -> String {
        self.0.leases()
    }

    pub fn waiters(&self) -> String {
        self.0.waiters()
    }
}

#[wasm_bindgen]
pub fn overlaps(left: &str, right: &str) -> Result<bool, JsError> {
    Ok(json::overlaps(left, right)?)
}
