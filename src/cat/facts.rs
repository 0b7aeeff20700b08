//! Remembers the answers to questions about one model, so that a batch asks each once.

use std::hash::{Hash, Hasher};
use std::sync::{PoisonError, RwLock};

use rustc_hash::FxHashMap;

/// The answers so far. A copy starts with none, since it may be edited.
#[derive(Debug, Default)]
pub struct Facts(RwLock<FxHashMap<Vec<u8>, bool>>);

impl Clone for Facts {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Keeps all that a value would hash, so that two different questions never share an answer.
struct Spelling(Vec<u8>);

impl Hasher for Spelling {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl Facts {
    /// The answer to a question, which `find` is asked for until it has given one.
    pub fn remember<Q: Hash>(&self, question: &Q, find: impl FnOnce() -> Option<bool>) -> Option<bool> {
        let mut spelling = Spelling(std::any::type_name::<Q>().into());
        question.hash(&mut spelling);
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&spelling.0).copied();
        known.or_else(|| {
            let answer = find()?;
            self.0.write().unwrap_or_else(PoisonError::into_inner).insert(spelling.0, answer);
            Some(answer)
        })
    }
}
