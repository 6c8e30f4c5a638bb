//! Yes and no, as people write them in hints and variables.

/// Reads any usual way to say yes or no.
pub fn parse_switch(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "enable" | "enabled" | "1" => Some(true),
        "false" | "off" | "no" | "disable" | "disabled" | "0" => Some(false),
        _ => None,
    }
}
