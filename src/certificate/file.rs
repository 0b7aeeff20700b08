//! A certificate as a file: JSON, with a version and a checksum.

use serde_json::Value;

use super::Certificate;
use crate::source::MAX_INPUT_BYTES;

const FORMAT: &str = "fenceline certificate";
const VERSION: u64 = 1;

/// Why a certificate is not accepted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It is something else.
    #[error("this is not a certificate")]
    Foreign,
    /// A later release wrote it.
    #[error("the certificate has version {0}, and this release reads up to version {VERSION}")]
    Newer(u64),
    /// Its text is not as it was written.
    #[error("the certificate is damaged: {0}")]
    Damaged(String),
    /// Its evidence does not show what it claims.
    #[error("claim {number} does not hold up: {why}")]
    Unfounded {
        /// The claim, from 1.
        number: usize,
        /// What fails.
        why: String,
    },
    /// It could not be read again.
    #[error("the certificate would be over the limit of {} MiB", MAX_INPUT_BYTES >> 20)]
    TooLarge,
}

/// The CRC-32 of the content, written compactly with sorted keys, so that layout and line ends do not matter.
fn checksum(content: &mut Value) -> String {
    content.sort_all_objects();
    format!("{:08x}", crc32fast::hash(content.to_string().as_bytes()))
}

impl Certificate {
    /// Its file, with a line for each model and each claim.
    pub fn to_text(&self) -> Result<String, Refusal> {
        let mut content = serde_json::to_value(self).expect("all keys are strings");
        let checksum = checksum(&mut content);
        let list = |key: &str| itertools::join(content[key].as_array().into_iter().flatten(), ",\n");
        let text = format!(
            "{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"checksum\": \"{checksum}\", \"content\": {{\n\
             \"written_by\": {},\n\"models\": [\n{}\n],\n\"claims\": [\n{}\n]}}}}\n",
            content["written_by"],
            list("models"),
            list("claims")
        );
        if text.len() as u64 <= MAX_INPUT_BYTES { Ok(text) } else { Err(Refusal::TooLarge) }
    }

    /// Reads a file of any version so far.
    pub fn from_text(text: &str) -> Result<Self, Refusal> {
        let damaged = |error: serde_json::Error| Refusal::Damaged(error.to_string());
        let file = serde_json::from_str::<Value>(text);
        let mut file =
            file.map_err(|error| if text.contains(FORMAT) { damaged(error) } else { Refusal::Foreign })?;
        if file["format"] != FORMAT {
            return Err(Refusal::Foreign);
        }
        match file["version"].as_u64() {
            Some(VERSION) => {}
            Some(version) if version > VERSION => return Err(Refusal::Newer(version)),
            _ => return Err(Refusal::Damaged("it has no version".to_owned())),
        }
        let mut content = file["content"].take();
        if file["checksum"] != checksum(&mut content) {
            return Err(Refusal::Damaged("its checksum does not match".to_owned()));
        }
        serde_json::from_value(content).map_err(damaged)
    }
}
